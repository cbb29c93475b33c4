use harness_testkit::server::{Reply, Server};
use serde_json::json;

use super::*;
use crate::scribe::{new_issue, result, topic};
use crate::stage::{SHOW_CONTEXT, assert_holds, merged};

on_every_tracker! {
    nothing_is_written_unless_dry_run_is_exactly_false
    a_rejected_item_is_dropped_alone_and_never_quoted
    the_same_meeting_is_recorded_once
    a_mode_holds_back_the_other_kind_and_slack_may_fail
    a_notice_with_no_write_beside_it_is_sent_once
    scribe_repo_is_the_target_unless_one_is_named
    the_agent_gets_the_backlog_and_scrubbed_notes
}

/// Three open issues, and one file of notes.
fn with_notes(new: New) -> Place {
    let mut place = new();
    place.open("Import hangs");
    place.open("Search is slow");
    place
        .world
        .write("notes/sync-2026-03-04.md", "We agreed to guard the exporter. Call 415-555-0134.");
    place.world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "false");
    place
}

fn scribe(place: &Place, topics: &[Value], new_issues: &[Value]) -> Output {
    place.run("scribe", &place.project_url(), &result(topics, new_issues), &[])
}

fn slack(place: &mut Place, status: u16) -> Server {
    let slack = Server::http(move |_| Reply::new(status, "ok"));
    place.world.set("SCRIBE_SLACK_WEBHOOK_URL", format!("{}/hook", slack.url()));
    slack
}

fn nothing_is_written_unless_dry_run_is_exactly_false(new: New) {
    let mut place = with_notes(new);
    let slack = slack(&mut place, 200);
    place.world.unset("SCRIBE_DRY_RUN");
    scribe(&place, &[], &[]).exits(2).says("SCRIBE_DRY_RUN");
    for value in ["False", "0"] {
        place.world.set("SCRIBE_DRY_RUN", value);
        let output = scribe(&place, &[topic(1, "Agreed.")], &[new_issue("Cache")])
            .ok()
            .says("1 comments, 1 new");
        assert_eq!(output.json()["status"], "planned");
    }
    assert_eq!(place.traffic().writes(), NOTHING);
    assert_holds(&slack.requests()[1].json().to_string(), &["preview"], &[]);
}

fn a_rejected_item_is_dropped_alone_and_never_quoted(new: New) {
    let mut place = with_notes(new);
    let slack = slack(&mut place, 200);
    place.open("Done");
    place.close(4);
    let unfit = json!({"public_safe": false, "confidence": 1, "public_safe_category": "hr"});
    let topics = [
        topic(1, "One."),
        topic(1, "Two."),
        topic(2, "Hush."),
        merged(topic(2, "Hush."), unfit.clone()),
        merged(topic(3, "Hush."), json!({"confidence": 0.59})),
        topic(4, "Hush."),
        topic(99, "Hush."),
        merged(topic(1, "Hush."), json!({"omit_reason": "Off topic."})),
    ];
    let issues = [
        merged(new_issue("Hush"), unfit),
        new_issue("Hush a@example.com"),
        new_issue("Hush\u{200B}"),
        merged(new_issue("Hush"), json!({"body": "```\nx\n```"})),
        merged(new_issue("Cache <!channel> & co"), json!({"labels": ["ready-to-code", "perf"]})),
    ];
    scribe(&place, &topics, &issues).ok().never_says("Hush").says("(hr)").says("8 rejected");
    assert_holds(&place.only_comment(), &["One.", "Two."], &["Hush"]);
    assert!((2..=4).all(|number| place.issue(number).comments.is_empty()));
    let filed = place.issue(5);
    assert!(
        place.issue_count() == 5
            && filed.labels == ["perf"]
            && filed.body.contains("machine-generated")
    );
    let link = format!("<{}|Cache &lt;!channel&gt; &amp; co>", place.url(5));
    assert_holds(&slack.requests()[0].json().to_string(), &[&link], &["Hush"]);
}

fn the_same_meeting_is_recorded_once(new: New) {
    let mut place = with_notes(new);
    let slack = slack(&mut place, 200);
    for number in 0..120 {
        place.comment(1, &format!("Remark {number}."));
    }
    let unlinked = |text: &str| {
        merged(
            topic(2, ""),
            json!({"summary": format!("**Meeting update — 2026-03-04**\n\n{text}")}),
        )
    };
    let first = result(&[topic(1, "Agreed."), unlinked("Agreed.")], &[new_issue("Add a cache")]);
    place.run("scribe", &place.project_url(), &first, &["--out", "run"]).ok();
    assert_eq!(place.issue(4).labels, ["meeting-notes"]);
    place.traffic().reset();
    place.harness(&["apply", "run"]).ok();
    assert_eq!(slack.requests().len(), 1);
    place.close(4);
    scribe(
        &place,
        &[topic(1, "Other words."), unlinked("Other words.")],
        &[new_issue("Add a Cache.")],
    )
    .ok()
    .says("3 skipped");
    assert_eq!(place.traffic().writes(), NOTHING);
}

fn a_mode_holds_back_the_other_kind_and_slack_may_fail(new: New) {
    let mut place = with_notes(new);
    let _slack = slack(&mut place, 500);
    for (mode, issue, counts) in [("comments_only", 1, (1, 3)), ("new_issues_only", 2, (0, 4))] {
        place.world.set("SCRIBE_MODE", mode);
        scribe(&place, &[topic(issue, "Agreed.")], &[new_issue("Cache")])
            .ok()
            .says("1 skipped")
            .says("Slack answered 500");
        assert_eq!((place.issue(issue).comments.len(), place.issue_count()), counts);
    }
}

fn a_notice_with_no_write_beside_it_is_sent_once(new: New) {
    let mut place = with_notes(new);
    let slack = slack(&mut place, 200);
    let url = place.project_url();
    place.run("scribe", &url, &result(&[], &[]), &["--out", "quiet"]).ok();
    place.harness(&["apply", "quiet"]).ok();
    assert_eq!(slack.requests().len(), 1);

    place.world.set("SCRIBE_DRY_RUN", "true");
    place.run("scribe", &url, &result(&[topic(1, "Agreed.")], &[]), &["--out", "preview"]).ok();
    place.harness(&["apply", "preview"]).ok();
    assert_eq!(slack.requests().len(), 2);
    place.world.set("SCRIBE_DRY_RUN", "false");
    place.harness(&["apply", "preview"]).ok();
    assert_eq!(slack.requests().len(), 3, "the writes are news");
}

fn scribe_repo_is_the_target_unless_one_is_named(new: New) {
    let mut place = with_notes(new);
    let project = place.project();
    place.world.set("SCRIBE_REPO", project);
    place.world.write("result.json", result(&[topic(1, "Agreed.")], &[]).to_string());
    place.harness(&["run", "scribe", "--result", "result.json"]).ok();
    assert_holds(&place.only_comment(), &["Agreed."], &[]);
    place.world.set("SCRIBE_REPO", "acme/tools");
    scribe(&place, &[], &[]).exits(2).says("SCRIBE_REPO is acme/tools");
}

fn the_agent_gets_the_backlog_and_scrubbed_notes(new: New) {
    let place = with_notes(new);
    place.world.write("notes/empty.md", "");
    place.repo.commit("main", "Document", &[("docs/guide.md", "x")]);
    let line = format!("{SHOW_CONTEXT}; {}", crate::triage::submit(&result(&[], &[])));
    place
        .harness(&["run", "scribe", &place.project_url(), "--command", &line, "--out", "run"])
        .ok();
    assert_holds(
        &place.world.read("run/transcript.jsonl").replace('\\', ""),
        &[
            "Call [REDACTED]",
            "Import hangs",
            "docs/guide.md",
            "it is empty",
            "\"backlog_truncated\":false",
        ],
        &["555-0134"],
    );
}
