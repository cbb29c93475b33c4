//! Reviews, replies, and pull requests that a run opened.

use super::*;
use crate::code::rig::{CHANGE, Rig};
use crate::stage::AUTHOR;

#[test]
fn withdraws_the_review_and_deletes_the_reply() {
    on_both(|stage, _| {
        let pull = stage.pull(AUTHOR, &[("a.txt", "one\n")]);
        let thread = pull.thread(MAINTAINER, "a.txt", 1, "Why?");
        let thread = stage.repo.thread_name(thread);
        let effects = json!([
            {"kind": "review", "verdict": "request_changes", "body": "No."},
            {"kind": "reply", "thread": thread, "body": "Because."},
        ]);
        act(stage, &pull, "run", &effects);
        assert_eq!(pull.pull().threads[0].comments.len(), 2);
        undo(stage, "run").ok().says("withdraw_reviews");
        assert_eq!(pull.pull().threads[0].comments.len(), 1);
        assert!(pull.pull().reviews.iter().all(|review| review.state == "DISMISSED"));
        undo(stage, "run").ok().says("no-change");
    });
}

#[test]
fn closes_its_pull_request_unless_someone_has_pushed_and_keeps_the_branch() {
    for pushed in [false, true] {
        let rig = Rig::new();
        rig.code(CHANGE).ok().never_says("(new:");
        let [branch] = rig.agent_branches().try_into().unwrap();
        if pushed {
            rig.repo.commit(&branch, "Mine", &[("mine.txt", "")]);
        }
        let run = rig.last_run();
        rig.world.run(&["undo", run.to_str().unwrap()]).ok().says("delete or revert them with git");
        assert_eq!(rig.only_pull().open, pushed);
        assert_eq!(rig.agent_branches(), [branch]);
    }
}
