//! The run directory proves nothing.

use super::*;

fn tamper(stage: &Stage, dir: &str, from: &str, to: &str) {
    for name in ["run.json", "receipts.jsonl"].map(|name| format!("{dir}/{name}")) {
        let text = stage.world.read(&name).replace("\": ", "\":");
        stage.world.write(&name, text.replace(from, to));
    }
}

#[test]
fn a_forged_receipt_takes_nothing_of_a_persons() {
    on_both(|stage, issue| {
        act(stage, issue, "run", &json!([{"kind": "add_labels", "labels": ["area/ui"]}]));
        tamper(stage, "run", "area/ui", "stale");
        undo(stage, "run").ok().says("does not show that this run did it");
        assert_eq!(issue.labels(), ["area/ui", "stale"]);

        tamper(stage, "run", r#""stale"},"on":true"#, r#""ready-to-code"},"on":false"#);
        undo(stage, "run").ok().says("put ready-to-code back");
        assert_eq!(issue.labels(), ["area/ui", "stale"]);
    });
}

#[test]
fn a_directory_aimed_at_another_runs_issue_takes_nothing() {
    let (stage, issue) = staged(false);
    let other = stage.issue();
    let effects =
        json!([{"kind": "add_labels", "labels": ["x"]}, {"kind": "comment", "body": "Hi."}]);
    act(&stage, &issue, "run", &effects);
    act(&stage, &other, "other", &effects);
    tamper(&stage, "run", r#""number":1"#, r#""number":2"#);
    stage.github.traffic().reset();
    undo(&stage, "run").ok().says("remove x from acme/widgets#2");
    assert_eq!(stage.github.traffic().writes(), NOTHING);
}

#[test]
fn our_identitys_write_at_another_time_is_not_the_runs() {
    let (stage, issue) = staged(false);
    act(&stage, &issue, "run", &json!([{"kind": "add_labels", "labels": ["x"]}]));
    stage.github.advance(3600);
    issue.label(Auth::Personal.login(), "mine");
    tamper(&stage, "run", "\"x\"", "\"mine\"");
    undo(&stage, "run").ok().says("does not show");
    assert_eq!(issue.labels(), ["mine", "stale", "x"]);
}

#[test]
fn a_copied_marker_is_not_ours() {
    let (stage, issue) = staged(false);
    act(&stage, &issue, "run", &json!([{"kind": "comment", "body": "Hi."}]));
    issue.comment(MAINTAINER, &only_comment(&issue));
    undo(&stage, "run").ok();
    let [kept] = issue.comments().try_into().unwrap();
    assert_eq!(kept.author, MAINTAINER);
}

#[test]
fn bad_receipts_are_refused_before_any_write_and_absent_ones_are_told() {
    let (stage, issue) = staged(false);
    act(&stage, &issue, "run", &everything());
    stage.github.traffic().reset();
    undo(&stage, "nowhere").exits(2).says("run.json");
    tamper(&stage, "run", r#"{"version":1,"at""#, r#"{"version":9,"at""#);
    undo(&stage, "run").exits(2).says("format 9");
    stage.world.write("run/receipts.jsonl", "\nrm -rf\n");
    assert_eq!(undo(&stage, "run").exits(2).says("receipts.jsonl:2").json()["status"], "failed");
    assert_eq!(stage.github.traffic().writes(), NOTHING);

    std::fs::remove_file(stage.world.path("run/receipts.jsonl")).unwrap();
    undo(&stage, "run").ok().says("only comments, reviews and new issues");
    assert!(issue.comments().is_empty() && !stage.repo.item(2).get().open);
    assert_eq!(issue.labels(), ["area/ui"]);
}

#[test]
fn a_link_that_the_run_only_repeated_stays() {
    for by_another in [false, true] {
        let (stage, issue) = staged(false);
        let [theirs, _] = [stage.issue(), stage.issue()].map(|it| it.get().id);
        let link = |to| json!({"kind": "link_issues", "to": to, "relation": "blocked_by"});
        // The owner of the token, an hour earlier; or someone else, just now.
        let (who, ago) = if by_another { (MAINTAINER, 0) } else { (Auth::Personal.login(), 3600) };
        issue.with(|it| {
            it.blocked_by.push(theirs);
            let at = jiff::Timestamp::now() - std::time::Duration::from_secs(ago);
            it.record("blocked_by_added", who, "", at);
        });
        act(&stage, &issue, "run", &json!([link(2), link(3)]));
        undo(&stage, "run").ok().says("unlink acme/widgets#1 from acme/widgets#2");
        assert!(issue.get().blocked_by.contains(&theirs));
    }
}
