//! `harness undo`, on every forge.

mod distrust;
mod forges;
mod pulls;
mod settings;

use std::sync::mpsc;

use harness_testkit::Output;
use harness_testkit::github::{Auth, GitHub, ItemHandle, MAINTAINER};
use harness_testkit::gitlab::GitLab;
use harness_testkit::traffic::Fault;
use serde_json::{Value, json};

use crate::stage::{Stage, only_comment};

const NOTHING: [&str; 0] = [];
const GRANT: &str = "grant: {comment: {max: 2}, add_labels: {}, remove_labels: {}, close: {}, \
    create_issue: {}, update_issue: {}, assign: {}, react: {}, review: {}, reply: {}, \
    set_milestone: {}, link_issues: {}, request_reviewers: {}, resolve_thread: {}, set_status: {allowed: [look]}, \
    transition: {allowed: [Close]}}";

/// Runs a test on GitHub and on GitLab, with an issue that has the label `stale`.
fn on_both(test: impl Fn(&Stage, &ItemHandle)) {
    for gitlab in [false, true] {
        let (stage, issue) = staged(gitlab);
        test(&stage, &issue);
    }
}

fn staged(gitlab: bool) -> (Stage, ItemHandle) {
    let mut world = crate::world();
    let github = if gitlab {
        let fake = GitLab::start();
        fake.connect(&mut world, Auth::Personal.login());
        fake.into()
    } else {
        let fake = GitHub::start();
        fake.connect(&mut world, Auth::Personal);
        fake
    };
    let stage = Stage { repo: github.repo(), world, github };
    stage.define(GRANT);
    let issue = stage.issue();
    issue.label(MAINTAINER, "stale");
    (stage, issue)
}

fn act(stage: &Stage, item: &ItemHandle, out: &str, effects: &Value) -> Output {
    stage.run("helper", &item.url(), &json!({"effects": effects}), &["--out", out]).ok()
}

fn undo(stage: &Stage, dir: &str) -> Output {
    stage.world.run(&["undo", dir, "--json"])
}

fn everything() -> Value {
    json!([
        {"kind": "add_labels", "labels": ["area/ui"]},
        {"kind": "remove_labels", "labels": ["stale"]},
        {"kind": "update_issue", "title": "A better title"},
        {"kind": "assign", "users": [MAINTAINER]},
        {"kind": "create_issue", "title": "A part", "body": "Of it."},
        {"kind": "comment", "body": "/done, I think."},
        {"kind": "close"},
    ])
}

fn sticky(text: &str) -> Value {
    json!([{"kind": "comment", "body": text, "sticky": true}])
}

/// What a person sees of the open issues.
fn visible(stage: &Stage) -> Vec<String> {
    let open = stage.repo.issues().into_iter().filter(|issue| issue.open);
    open.map(|it| {
        let comments: Vec<_> = it.comments.iter().map(|comment| &comment.body).collect();
        format!("{} {:?} {:?} {comments:?}", it.title, it.labels, it.assignees)
    })
    .collect()
}

#[test]
fn takes_every_write_back_once_and_a_dry_run_none() {
    on_both(|stage, issue| {
        let (before, traffic) = (visible(stage), stage.github.traffic());
        act(stage, issue, "run", &everything());
        traffic.reset();
        let planned = stage.world.run(&["undo", "run", "--dry-run", "--json"]).ok().json();
        assert_eq!(planned["status"], "planned");
        assert_eq!(traffic.writes(), NOTHING);

        let undone = undo(stage, "run").ok().json();
        assert_eq!(visible(stage), before);
        assert_eq!((&undone["status"], &undone["left"]), (&json!("done"), &json!([])));
        assert_eq!(undone["effects"], planned["effects"]);
        assert_eq!(undone["effects"].as_array().unwrap().len(), 7);

        traffic.reset();
        stage.world.run(&["undo", "run"]).ok().says("nothing to take back").never_says("Not done");
        assert_eq!(traffic.writes(), NOTHING);
        stage.world.run(&["show", "run"]).ok().says("undo: reopen acme/widgets#1");
    });
}

#[test]
fn leaves_what_a_person_has_changed_since() {
    on_both(|stage, issue| {
        act(stage, issue, "run", &everything());
        issue.unlabel(MAINTAINER, "area/ui");
        issue.label(MAINTAINER, "area/ui").label(MAINTAINER, "urgent");
        issue.edit(MAINTAINER, Some("My title"), None);
        issue.with(|it| it.comments[0].body += " I agree.");
        stage.repo.item(2).comment(MAINTAINER, "I am on it.");

        let output = stage.world.run(&["undo", "run"]).ok();
        let output =
            output.says(&format!("remove area/ui from acme/widgets#1: {MAINTAINER} has changed"));
        output.says("has been edited since").says("has commented on it");
        assert_eq!(issue.labels(), ["area/ui", "stale", "urgent"]);
        assert_eq!((issue.get().title, issue.get().open), ("My title".into(), true));
        assert!(only_comment(issue).ends_with("I agree.") && stage.repo.item(2).get().open);
    });
}

#[test]
fn restores_a_sticky_comment_to_the_byte_newest_run_first() {
    on_both(|stage, issue| {
        act(stage, issue, "first", &sticky("One."));
        let first = only_comment(issue);
        act(stage, issue, "second", &sticky("Two."));
        undo(stage, "first").ok().says("undo that run first");
        assert!(only_comment(issue).contains("Two."));
        undo(stage, "second").ok();
        undo(stage, "second").ok().says("no-change");
        assert_eq!(only_comment(issue), first);
        undo(stage, "first").ok();
        assert!(issue.comments().is_empty());
    });
}

#[test]
fn receipts_survive_a_kill_after_any_write() {
    for write in 1.. {
        let (stage, issue) = staged(false);
        let before = visible(&stage);
        let result = json!({"effects": everything()});
        stage.run("helper", &issue.url(), &result, &["--out", "run", "--dry-run"]).ok();
        let (stored, was_stored) = mpsc::channel();
        let (killed, was_killed) = mpsc::channel::<()>();
        let hold = move || {
            stored.send(()).unwrap();
            was_killed.recv().ok();
        };
        stage.github.traffic().on_write(write, Fault::Then(Box::new(hold)));
        let mut apply = stage.world.command(&["apply", "run"]);
        let mut apply = apply.stderr(std::process::Stdio::null()).spawn().unwrap();
        was_stored.recv().unwrap();
        apply.kill().unwrap();
        apply.wait().unwrap();
        drop(killed);
        let was_the_last = !issue.get().open;
        undo(&stage, "run").ok();
        assert_eq!(visible(&stage), before, "after write {write}");
        if was_the_last {
            break;
        }
    }
}

#[test]
fn a_receipt_that_a_full_disk_cut_short_spoils_no_later_one() {
    let (stage, issue) = staged(false);
    let (before, result) = (visible(&stage), json!({"effects": everything()}));
    stage.run("helper", &issue.url(), &result, &["--out", "run", "--dry-run"]).ok();
    stage.world.write("run/receipts.jsonl", r#"{"version":1,"at":"20"#);
    stage.world.run(&["apply", "run"]).ok();
    undo(&stage, "run").ok();
    assert_eq!(visible(&stage), before);
}

#[test]
fn a_refused_write_fails_the_undo_and_the_next_one_finishes() {
    let (stage, issue) = staged(false);
    let before = visible(&stage);
    act(&stage, &issue, "run", &everything());
    stage.github.traffic().once(|call| call.request.method == "PATCH", Fault::status(403));
    let failed = undo(&stage, "run").exits(1).says("safe to undo again").json();
    assert_eq!(failed["left"][0]["summary"], "reopen acme/widgets#1");
    undo(&stage, "run").ok();
    assert_eq!(visible(&stage), before);
}

#[test]
fn takes_back_every_step_of_a_flow() {
    let (stage, issue) = staged(false);
    let steps = "flows:\n  tidy:\n    run:\n      - {labels: {add: [a, b]}, comment: One.}\n      \
                 - {labels: {remove: [a, stale]}, comment: Two.}\n";
    stage.configure(&[("flows.yml", steps)]);
    let before = visible(&stage);
    stage.world.run(&["run", "tidy", &issue.url(), "--out", "run"]).ok();
    assert_eq!(issue.labels(), ["b"]);
    stage.world.run(&["show", "run"]).ok().says("The flow tidy").says("add a, b to");
    undo(&stage, "run").ok();
    assert_eq!(visible(&stage), before);
}
