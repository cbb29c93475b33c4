//! The scribe agent.

mod notes;

use harness_testkit::Output;
use harness_testkit::github::{MAINTAINER, REPO};
use harness_testkit::server::{Reply, Server};
use serde_json::{Value, json};

use crate::stage::{Stage, assert_holds, merged, only_comment};

const NOTES_URL: &str = "https://docs.example/d/1";

/// A private repository with three open issues, and one file of notes.
fn stage() -> Stage {
    let mut stage = Stage::new();
    stage.repo.with(|repo| repo.visibility = "private".into());
    for _ in 0..3 {
        stage.issue();
    }
    stage.world.write("notes/sync-2026-03-04.md", "We agreed to guard the exporter.");
    stage.world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "false");
    stage
}

pub(crate) fn topic(issue: u64, text: &str) -> Value {
    let summary =
        format!("**Meeting update — 2026-03-04**\n\n{text}\n\n[Meeting notes]({NOTES_URL})");
    json!({"topic": "Exports", "summary": summary, "confidence": 0.6, "public_safe": true, "existing_issue": issue})
}

pub(crate) fn new_issue(title: &str) -> Value {
    json!({"title": title, "summary": "s", "body": "## Problem", "confidence": 0.9, "public_safe": true})
}

pub(crate) fn result(topics: &[Value], new_issues: &[Value]) -> Value {
    let stats = json!({"notes_processed": 1, "topics_extracted": 1, "existing_matched": 1, "new_proposed": 1, "omitted": 0});
    json!({"topics": topics, "new_issues": new_issues, "stats": stats})
}

fn scribe(stage: &Stage, topics: &[Value], new_issues: &[Value]) -> Output {
    stage.run("scribe", &stage.repo.url(), &result(topics, new_issues), &[])
}

fn slack(stage: &mut Stage, status: u16) -> Server {
    let slack = Server::http(move |_| Reply::new(status, "ok"));
    stage.world.set("SCRIBE_SLACK_WEBHOOK_URL", format!("{}/hook", slack.url()));
    slack
}

#[test]
fn nothing_is_written_unless_dry_run_is_exactly_false() {
    let mut stage = stage();
    let slack = slack(&mut stage, 200);
    stage.world.unset("SCRIBE_DRY_RUN");
    scribe(&stage, &[], &[]).exits(2).says("SCRIBE_DRY_RUN");
    for value in ["False", "0"] {
        stage.world.set("SCRIBE_DRY_RUN", value);
        let output = scribe(&stage, &[topic(1, "Agreed.")], &[new_issue("Cache")])
            .ok()
            .says("1 comments, 1 new");
        assert_eq!(output.json()["status"], "planned");
    }
    assert_eq!(stage.github.traffic().writes(), [""; 0]);
    assert_holds(&slack.requests()[1].json().to_string(), &["preview"], &[]);
}

#[test]
fn bad_settings_are_named() {
    let mut stage = stage();
    stage.world.set("SCRIBE_MIN_CONFIDENCE", "1.5").set("SCRIBE_MODE", "some");
    scribe(&stage, &[], &[]).exits(2).says("SCRIBE_MIN_CONFIDENCE").says("SCRIBE_MODE");
}

#[test]
fn notes_reach_a_public_repository_only_by_agreement() {
    let stage = stage();
    stage.repo.with(|repo| repo.visibility = "public".into());
    scribe(&stage, &[topic(1, "Agreed.")], &[]).exits(2).says("may_publish_from");
    stage.world.write("trusted/config.yaml", "may_publish_from: [notes]\n");
    stage
        .run(
            "scribe",
            &stage.repo.url(),
            &result(&[topic(1, "Agreed.")], &[]),
            &["--config", "trusted"],
        )
        .ok();
    only_comment(&stage.repo.item(1));
}

#[test]
fn a_rejected_item_is_dropped_alone_and_never_quoted() {
    let mut stage = stage();
    let slack = slack(&mut stage, 200);
    stage.issue().close(MAINTAINER);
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
    scribe(&stage, &topics, &issues).ok().never_says("Hush").says("(hr)").says("8 rejected");
    assert_holds(&only_comment(&stage.repo.item(1)), &["One.", "Two."], &["Hush"]);
    assert!((2..=4).all(|number| stage.repo.item(number).comments().is_empty()));
    let filed = stage.newest_issue();
    assert!(
        filed.number == 5 && filed.labels == ["perf"] && filed.body.contains("machine-generated")
    );
    let link = format!("<{}|Cache &lt;!channel&gt; &amp; co>", stage.repo.item(5).url());
    assert_holds(&slack.requests()[0].json().to_string(), &[&link], &["Hush"]);
}

#[test]
fn the_same_meeting_is_recorded_once() {
    let mut stage = stage();
    let slack = slack(&mut stage, 200);
    for number in 0..120 {
        stage.repo.item(1).comment(MAINTAINER, &format!("Remark {number}."));
    }
    let unlinked = |text: &str| {
        merged(
            topic(2, ""),
            json!({"summary": format!("**Meeting update — 2026-03-04**\n\n{text}")}),
        )
    };
    let first = result(&[topic(1, "Agreed."), unlinked("Agreed.")], &[new_issue("Add a cache")]);
    stage.run("scribe", &stage.repo.url(), &first, &["--out", "run"]).ok();
    assert_eq!(stage.newest_issue().labels, ["meeting-notes"]);
    stage.github.traffic().reset();
    stage.world.run(&["apply", "run"]).ok();
    assert_eq!(slack.requests().len(), 1);
    stage.repo.item(4).close(MAINTAINER);
    scribe(
        &stage,
        &[topic(1, "Other words."), unlinked("Other words.")],
        &[new_issue("Add a Cache.")],
    )
    .ok()
    .says("3 skipped");
    assert_eq!(stage.github.traffic().writes(), [""; 0]);
}

#[test]
fn a_mode_holds_back_the_other_kind_and_slack_may_fail() {
    let mut stage = stage();
    let _slack = slack(&mut stage, 500);
    for (mode, issue, counts) in [("comments_only", 1, (1, 3)), ("new_issues_only", 2, (0, 4))] {
        stage.world.set("SCRIBE_MODE", mode);
        scribe(&stage, &[topic(issue, "Agreed.")], &[new_issue("Cache")])
            .ok()
            .says("1 skipped")
            .says("Slack answered 500");
        assert_eq!((stage.repo.item(issue).comments().len(), stage.repo.issues().len()), counts);
    }
}

#[test]
fn a_notice_with_no_write_beside_it_is_sent_once() {
    let mut stage = stage();
    let slack = slack(&mut stage, 200);
    let url = stage.repo.url();
    stage.run("scribe", &url, &result(&[], &[]), &["--out", "quiet"]).ok();
    stage.world.run(&["apply", "quiet"]).ok();
    assert_eq!(slack.requests().len(), 1);

    stage.world.set("SCRIBE_DRY_RUN", "true");
    stage.run("scribe", &url, &result(&[topic(1, "Agreed.")], &[]), &["--out", "preview"]).ok();
    stage.world.run(&["apply", "preview"]).ok();
    assert_eq!(slack.requests().len(), 2);
    stage.world.set("SCRIBE_DRY_RUN", "false");
    stage.world.run(&["apply", "preview"]).ok();
    assert_eq!(slack.requests().len(), 3, "the writes are news");
}

#[test]
fn scribe_repo_is_the_target_unless_one_is_named() {
    let mut stage = stage();
    stage.world.set("SCRIBE_REPO", REPO);
    stage.world.write("result.json", result(&[topic(1, "Agreed.")], &[]).to_string());
    stage.world.run(&["run", "scribe", "--result", "result.json"]).ok();
    assert_holds(&only_comment(&stage.repo.item(1)), &["Agreed."], &[]);
    stage.world.set("SCRIBE_REPO", "acme/tools");
    scribe(&stage, &[], &[]).exits(2).says("SCRIBE_REPO is acme/tools");
}

#[test]
fn a_run_with_no_notes_is_skipped_and_says_so_in_its_outcome() {
    let stage = stage();
    stage.world.write("notes/sync-2026-03-04.md", "");
    let report = scribe(&stage, &[], &[]).ok().json();
    assert_eq!([&report["status"], &report["outcome"]], ["skipped"; 2]);
}

#[test]
fn notes_stay_out_of_the_log() {
    let mut stage = stage();
    let (url, result) = (stage.repo.url(), result(&[], &[]));
    let line = format!(
        "cat \"$HARNESS_CONTEXT_DIR\"/notes/*; echo '{result}' >\"$HARNESS_OUTPUT_DIR/agent-result.json\""
    );
    let run = ["run", "scribe", &url, "--command", &line, "--out", "run"];
    stage.world.run(&run).ok().never_says("guard the exporter");
    assert_holds(&stage.world.read("run/transcript.jsonl"), &["guard the exporter"], &[]);

    stage.repo.with(|repo| repo.visibility = "public".into());
    stage.world.set("SCRIBE_DRY_RUN", "true");
    scribe(&stage, &[], &[]).ok();
    stage.world.set("CI_JOB_URL", format!("{url}/-/jobs/1"));
    scribe(&stage, &[], &[]).exits(2).says("may_publish_from");
}
