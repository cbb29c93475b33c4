//! Where GitHub differs from what one would expect.

use std::collections::BTreeMap;

use harness_model::effect::{CloseReason, Effect, FieldValue};
use harness_model::pull::{DiffLine, MergeMethod, Verdict};
use harness_model::tracker::{Happened, Permission, State, User};
use harness_testkit::github::state::Field;
use harness_testkit::github::{Auth, PERSON_LOGIN};
use harness_testkit::server::Reply;
use harness_testkit::traffic::Fault;

use super::Hub;
use crate::ForgeError;
use crate::contract::code::{
    branches, comment, links_open_pull_requests, new_pull, review, their_pull,
};
use crate::contract::{CodeStage, Stage, strings};

#[tokio::test]
async fn triage_reads_work_without_graphql() {
    let hub = Hub::new(Auth::Personal);
    hub.fake.state().no_graphql = true;
    links_open_pull_requests(&hub).await;
    hub.fake.repo().item(1).label("bob", "bug").edit("bob", Some("New"), None);
    assert_eq!(hub.client().history(&hub.project().issue(1)).await.unwrap().len(), 2);
}

#[tokio::test]
async fn history_fails_when_edits_exist_and_cannot_be_read() {
    let hub = Hub::new(Auth::Personal);
    let item = hub.open_issue("alice", "T", "");
    hub.fake.traffic().once(|call| call.request.path.ends_with("graphql"), Fault::status(403));
    assert!(hub.client().history(&item).await.is_err());
}

#[tokio::test]
async fn history_passes_over_a_label_that_has_no_name() {
    let hub = Hub::new(Auth::Personal);
    let item = hub.open_issue("alice", "T", "");
    let event = |name: Option<&str>| {
        let label = serde_json::json!({"name": name, "color": null});
        serde_json::json!({"event": "labeled", "created_at": "2027-01-01T00:00:00Z", "label": label})
    };
    let events = Reply::json(200, &[event(None), event(Some("bug"))].into());
    hub.fake.traffic().once(|call| call.request.path.ends_with("/events"), Fault::Answer(events));
    let history = hub.client().history(&item).await.unwrap();
    let happened: Vec<_> = history.into_iter().map(|entry| entry.what).collect();
    assert_eq!(happened, [Happened::Labeled("bug".into())]);
}

#[tokio::test]
async fn a_duplicate_names_the_original_by_id_where_the_server_can() {
    for (old_server, reason) in [(false, "duplicate"), (true, "not_planned")] {
        let hub = Hub::new(Auth::Personal);
        hub.fake.state().no_duplicate_reason = old_server;
        let [original, again] = ["A", "B"].map(|title| hub.open_issue("alice", title, ""));
        hub.client().close(&again, &CloseReason::Duplicate(original), None).await.unwrap();
        let [original, again] = hub.fake.repo().issues().try_into().unwrap();
        assert_eq!(again.state_reason.as_deref(), Some(reason));
        assert_eq!(again.duplicate_of, (!old_server).then_some(original.id));
    }
}

#[tokio::test]
async fn what_github_drops_silently_is_made_good_or_reported() {
    let hub = Hub::new(Auth::Personal);
    hub.grant(PERSON_LOGIN, Permission::Triage);
    let item = hub
        .client()
        .create_issue(&hub.project(), &"t".repeat(300), "", &strings(&["bug"]))
        .await
        .unwrap();
    assert_eq!(hub.fake.repo().item(item.number).labels(), ["bug"]);
    let error = hub.client().assign(&item, &strings(&["stranger"]), true).await.unwrap_err();
    assert!(error.to_string().contains("did not assign stranger"), "{error}");
    let milestone = Effect::SetMilestone { title: "v9".into() };
    assert!(matches!(
        hub.client().check(Some(&item), &milestone).await,
        Err(ForgeError::NotFound(_))
    ));
}

#[tokio::test]
async fn a_custom_role_counts_as_its_base_role() {
    let hub = Hub::new(Auth::Personal);
    hub.fake.repo().grant("dana", "release-manager");
    let dana = User { login: "dana".into(), bot: false };
    assert_eq!(hub.client().permission(&hub.project(), &dana).await.unwrap(), Permission::Write);
}

#[tokio::test]
async fn a_verdict_on_our_own_pull_request_becomes_a_comment() {
    let hub = Hub::new(Auth::Job);
    let head = branches(&hub).head;
    let pull = hub.code().create_pull(&hub.project(), &new_pull("topic")).await.unwrap();
    for (verdict, line) in
        [(Verdict::Approve, None), (Verdict::RequestChanges, Some(DiffLine::Added { new: 2 }))]
    {
        let sent = review(verdict, &head, vec![comment(line, "Placed")]);
        assert!(
            hub.client().check(Some(&pull), &Effect::Review(sent.clone())).await.unwrap().is_some()
        );
        let stored = hub.code().create_review(&pull, &sent).await.unwrap();
        assert_eq!((stored.verdict, stored.body), (Verdict::Comment, sent.body));
    }
    assert_eq!(hub.code().threads(&pull).await.unwrap().len(), 2);
}

#[tokio::test]
async fn the_setting_that_bars_the_job_token_is_named() {
    let hub = Hub::new(Auth::Job);
    let (pull, head) = their_pull(&hub);
    hub.fake.repo().with(|repo| repo.actions_may_open_pulls = false);
    let error = hub.code().create_pull(&hub.project(), &new_pull("topic")).await.unwrap_err();
    assert!(error.to_string().contains("Allow GitHub Actions to create"), "{error}");
    let stored = hub
        .code()
        .create_review(&pull, &review(Verdict::Approve, &head, Vec::new()))
        .await
        .unwrap();
    assert_eq!(stored.verdict, Verdict::Comment);
}

#[tokio::test]
async fn a_review_that_was_cut_short_shows_nothing_and_is_replaced() {
    for (write, fault) in
        [(1, Fault::LoseReply), (2, Fault::LoseReply), (3, Fault::Answer(Reply::lost()))]
    {
        let hub = Hub::new(Auth::Personal);
        let (pull, head) = their_pull(&hub);
        let comments =
            vec![comment(Some(DiffLine::Added { new: 2 }), "Line"), comment(None, "File")];
        let sent = review(Verdict::RequestChanges, &head, comments);
        hub.fake.traffic().on_write(write, fault);
        assert!(matches!(
            hub.code().create_review(&pull, &sent).await,
            Err(ForgeError::Uncertain(_))
        ));
        assert!(hub.code().reviews(&pull).await.unwrap().is_empty());
        assert!(hub.code().threads(&pull).await.unwrap().is_empty());
        hub.code().create_review(&pull, &sent).await.unwrap();
        let stored = hub.fake.repo().item(pull.number).pull();
        assert_eq!((stored.reviews.len(), stored.threads.len()), (1, 2));
    }
}

#[tokio::test]
async fn a_persons_own_draft_review_is_left_alone() {
    let hub = Hub::new(Auth::Personal);
    let (pull, head) = their_pull(&hub);
    hub.fake.repo().item(pull.number).review(PERSON_LOGIN, "PENDING", "My notes");
    let error = hub
        .code()
        .create_review(&pull, &review(Verdict::Comment, &head, Vec::new()))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("your draft review"), "{error}");
    assert_eq!(hub.fake.repo().item(pull.number).pull().reviews[0].body, "My notes");
}

#[tokio::test]
async fn long_lists_of_threads_and_replies_are_whole() {
    let hub = Hub::new(Auth::Personal);
    let (pull, _) = their_pull(&hub);
    let item = hub.fake.repo().item(pull.number);
    let ids: Vec<_> = (0..130).map(|_| item.thread("bob", "new é.txt", 2, "Why?")).collect();
    (0..210).for_each(|_| item.reply("alice", ids[120], "Because."));
    let threads = hub.code().threads(&pull).await.unwrap();
    assert_eq!((threads.len(), threads[120].comments.len()), (130, 211));
}

#[tokio::test]
async fn a_diff_says_when_github_left_files_out() {
    let hub = Hub::new(Auth::Personal);
    let names: Vec<String> = (0..3000).map(|n| format!("f/{n}")).collect();
    hub.fake.repo().commit(
        "big",
        "Many",
        &names.iter().map(|it| (&**it, &**it)).collect::<Vec<_>>(),
    );
    let pull = hub.open_pull("alice", "big", "", false);
    assert!(hub.code().diff(&pull).await.unwrap().complete);
    hub.fake.repo().commit("big", "One more", &[("last", "")]);
    let diff = hub.code().diff(&pull).await.unwrap();
    assert_eq!((diff.files.len(), diff.complete), (3000, false));
}

#[tokio::test]
async fn a_merge_and_a_classic_signing_rule_are_recognised() {
    let hub = Hub::new(Auth::Job);
    let (pull, _) = their_pull(&hub);
    hub.fake.repo().with(|repo| repo.signed_branches.insert("topic".into()));
    assert!(hub.code().requires_signed_commits(&pull.project, "topic").await.unwrap());
    hub.fake.repo().item(pull.number).merge("bob");
    assert_eq!(hub.client().issue(&pull).await.unwrap().state, State::Merged);
    assert_eq!(hub.code().pull(&pull).await.unwrap().issue.state, State::Merged);
}

#[tokio::test]
async fn auto_merge_is_armed_only_while_something_blocks_the_merge() {
    for (state, asked, expected) in [
        ("BLOCKED", None, Some("REBASE")),
        ("BLOCKED", Some(MergeMethod::Squash), Some("SQUASH")),
        ("UNKNOWN", None, Some("REBASE")),
        ("UNSTABLE", None, None),
    ] {
        let hub = Hub::new(Auth::App);
        let (pull, head) = their_pull(&hub);
        let item = hub.fake.repo().item(pull.number);
        hub.fake.repo().with(|repo| repo.merge_methods = vec!["rebase"]);
        item.with_pull(|pull| pull.merge_state = state);
        let (later, traffic) = (item.clone(), hub.fake.traffic().clone());
        hub.fake.traffic().inject(move |_| {
            if state == "UNKNOWN"
                && traffic.exchanges().iter().any(|it| it.line().ends_with("graphql"))
            {
                later.with_pull(|pull| pull.merge_state = "BLOCKED");
            }
            None
        });
        for _ in 0..2 {
            assert_eq!(
                hub.code().auto_merge(&pull, asked, &head).await.unwrap(),
                expected.is_some()
            );
        }
        assert_eq!(item.pull().auto_merge.as_deref(), expected);
        assert_eq!(hub.fake.traffic().writes().len(), expected.iter().len());
    }
}

#[tokio::test]
async fn board_fields_keep_their_types_and_are_written_together() {
    let hub = Hub::new(Auth::Personal);
    let item = hub.open_issue("alice", "T", "");
    let board = hub.add_board(&[&item]);
    let kinds =
        [("Note", "TEXT", "Hi"), ("Due", "DATE", "2027-01-31"), ("Size", "SINGLE_SELECT", "Large")];
    let fields = kinds.map(|(name, kind, value)| Field {
        name: name.into(),
        kind,
        options: strings(&[value]),
    });
    hub.fake.state().boards[0].fields.extend(fields);
    let values = BTreeMap::from(
        kinds.map(|(name, _, value)| (name.to_owned(), FieldValue::Text(value.into()))),
    );
    hub.client().set_fields(&item, &board, &values).await.unwrap();
    let wrong = [("Size".to_owned(), FieldValue::Text("Huge".into()))].into();
    assert!(matches!(
        hub.client().set_fields(&item, &board, &wrong).await,
        Err(ForgeError::Rejected(_))
    ));
    assert_eq!(hub.client().board(&board).await.unwrap(), [(item, values)]);
    assert_eq!(hub.fake.traffic().writes().len(), 1);
    let error = Hub::new(Auth::Job).client().board(&board).await.unwrap_err();
    assert!(error.to_string().contains("job token cannot reach Projects"), "{error}");
}
