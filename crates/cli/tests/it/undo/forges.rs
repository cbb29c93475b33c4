//! The stock triage, undone on the local forge and on Jira.

use harness_testkit::jira::{DEPLOYMENTS, Jira};

use super::*;
use crate::stage::assert_holds;
use crate::triage::{sufficient, verdict};

#[test]
fn on_the_local_forge() {
    let (world, issue) = (crate::world(), "forge/acme/widgets/issues/1.md");
    world.write(issue, "---\nlabels: [needs-info]\n---\n# Export crashes\n");
    world.write("result.json", verdict("not-planned").to_string());
    world.run(&["run", "triage", issue, "--result", "result.json", "--out", "run"]).ok();
    assert_holds(&world.read(issue), &["state: closed"], &["- needs-info"]);
    world.run(&["undo", "run"]).exits(2).says("--local-forge");
    world.run(&["undo", "run", "--local-forge", "forge"]).ok().never_says("Not done");
    assert_holds(&world.read(issue), &["labels:\n- needs-info\nhistory"], &["state: closed"]);
    assert!(!world.path("forge/acme/widgets/issues/1/1.md").exists());
    world.run(&["undo", "run", "--local-forge", "forge"]).ok().says("nothing to take back");
}

#[test]
fn on_jira() {
    for deployment in DEPLOYMENTS {
        let (mut world, jira) = (crate::world(), Jira::start(deployment));
        jira.connect(&mut world);
        world.set("JIRA_NOT_PLANNED_TRANSITION", "Resolve");
        let key = jira.open_issue("reporter", "Export crashes", "It panics.");
        let triage = |result: Value, out: &str| {
            world.write("result.json", result.to_string());
            let url = jira.issue_url(&key);
            world.run(&["run", "triage", &url, "--result", "result.json", "--out", out]).ok();
        };
        let seen = || {
            let mut issue = jira.issue(&key);
            issue.labels.sort();
            (issue.labels, issue.resolution, jira.bot_comments(&key))
        };
        let untouched = seen();
        triage(sufficient("bug"), "first");
        let triaged = seen();
        triage(verdict("not-planned"), "second");
        assert!(seen().1.is_some());
        world.run(&["undo", "second"]).ok().never_says("Not done");
        assert_eq!(seen(), triaged);
        world.run(&["undo", "first"]).ok();
        assert_eq!((seen().1, seen().2), (untouched.1, untouched.2));
    }
}
