//! Each write happens once, though the search index shows none of them.

use std::process::Stdio;
use std::sync::mpsc;

use harness_testkit::traffic::Fault;

use super::*;

const APPLY: [&str; 4] = ["apply", "run", "--config", "config"];

fn planned(deployment: Deployment, result: &Value) -> Desk {
    let desk = Desk::new(deployment);
    desk.label(ISSUE, "ann", "needs-info");
    desk.jira.state().index_lags = true;
    desk.run("triage", ISSUE, result, &["--dry-run", "--out", "run"]).ok();
    assert_eq!(desk.jira.traffic().writes(), NOTHING);
    desk
}

fn visible(desk: &Desk) -> String {
    let issues = desk.jira.state().issues.clone().into_values().map(|issue| {
        let comments = desk.jira.bot_comments(&issue.key);
        format!("{} {} {:?} {comments:?}\n", issue.summary, issue.status(), issue.labels)
    });
    issues.collect::<String>().replace(&desk.jira.url(), "")
}

/// Breaks each write in turn, and expects what an undisturbed apply leaves.
fn survives(breaking: impl Fn(&Desk, usize)) {
    for deployment in DEPLOYMENTS {
        for result in [sufficient("bug"), split(["PROJ", "PROJ"])] {
            let undisturbed = planned(deployment, &result);
            undisturbed.world.run(&APPLY).ok();
            for write in 1..=undisturbed.jira.traffic().writes().len() {
                let desk = planned(deployment, &result);
                breaking(&desk, write);
                desk.world.run(&APPLY).ok();
                assert_eq!(visible(&desk), visible(&undisturbed), "after write {write}");
                desk.jira.traffic().reset();
                desk.world.run(&APPLY).ok();
                assert_eq!(desk.jira.traffic().writes(), NOTHING);
            }
        }
    }
}

#[test]
fn a_kill_after_any_write_repeats_none() {
    survives(|desk, write| {
        let ((stored, was_stored), (_alive, was_killed)) = (mpsc::channel(), mpsc::channel::<()>());
        let hold = move || {
            stored.send(()).unwrap();
            was_killed.recv().ok();
        };
        desk.jira.traffic().on_write(write, Fault::Then(Box::new(hold)));
        let mut apply = desk.world.command(&APPLY).stderr(Stdio::null()).spawn().unwrap();
        was_stored.recv().unwrap();
        apply.kill().unwrap();
        apply.wait().unwrap();
    });
}

#[test]
fn a_lost_reply_to_any_write_repeats_none() {
    survives(|desk, write| {
        desk.jira.traffic().on_write(write, Fault::LoseReply);
        desk.world.run(&APPLY).ok();
    });
}

#[test]
fn racing_applies_leave_one_of_each() {
    for deployment in DEPLOYMENTS {
        for (result, expected) in [
            (sufficient("bug"), &["Export crashes"][..]),
            (split(["PROJ", "PROJ"]), &["Part 1", "Part 2"]),
        ] {
            let desk = planned(deployment, &result);
            desk.jira.traffic().set_latency(std::time::Duration::from_millis(10));
            std::thread::scope(|scope| {
                for _ in 0..2 {
                    scope.spawn(|| desk.world.run(&APPLY).ok());
                }
            });
            desk.only_comment();
            let issues = desk.jira.state().issues.clone().into_values();
            let open: Vec<_> =
                issues.filter(|it| it.status() != "Closed").map(|it| it.summary).collect();
            assert_eq!(open, expected);
        }
    }
}
