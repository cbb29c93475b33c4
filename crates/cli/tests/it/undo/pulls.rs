//! Reviews, replies, and pull requests that a run opened.

use super::*;
use crate::code::rig::done;
use crate::stage::AUTHOR;
use crate::triage::submit;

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
fn deletes_inline_comments_but_not_one_that_was_answered_or_edited() {
    on_both(|stage, _| {
        let pull = stage.pull(AUTHOR, &[("a.txt", "one\ntwo\nthree\n")]);
        pull.thread(Auth::Personal.login(), "a.txt", 1, "By the token's owner.");
        let comments = [1, 2, 3]
            .map(|line| json!({"path": "a.txt", "line": line, "body": format!("At {line}.")}));
        let review = json!([{"kind": "review", "verdict": "comment", "body": "Some.", "comments": comments}]);
        act(stage, &pull, "run", &review);
        pull.reply(MAINTAINER, pull.pull().threads[2].id(), "Why?");
        pull.with_pull(|pull| {
            let edited = &mut pull.threads[3].comments[0];
            edited.body += " And more.";
            edited.updated_at += std::time::Duration::from_secs(5);
        });
        undo(stage, "run").ok().says("has answered it").says("has been edited");
        let left: Vec<_> =
            pull.pull().threads.iter().map(|it| it.comments[0].body.clone()).collect();
        assert_eq!(left, ["By the token's owner.", "At 2.", "At 3. And more."]);
    });
}

/// Has the code agent open a pull request, and gives its branch.
fn coded(stage: &Stage, issue: &ItemHandle) -> String {
    let script =
        format!("date >new.txt; git add new.txt; git commit -qm 'fix: it'; {}", submit(&done()));
    stage.world.run(&["run", "code", &issue.url(), "--command", &script, "--out", "run"]).ok();
    stage.repo.item(2).pull().head
}

#[test]
fn closes_its_pull_request_and_deletes_the_branch_once() {
    on_both(|stage, issue| {
        let before = stage.repo.branches();
        let branch = coded(stage, issue);
        stage
            .world
            .run(&["undo", "run", "--dry-run"])
            .ok()
            .says(&format!("delete the branch {branch}"));
        stage
            .github
            .traffic()
            .once(|call| call.is_for(&["crashes"]) && call.write.is_some(), Fault::status(403));
        undo(stage, "run").exits(1);
        assert_eq!(undo(stage, "run").ok().json()["left"], json!([]));
        assert_eq!((stage.repo.item(2).get().open, stage.repo.branches()), (false, before));
        stage.world.run(&["undo", "run"]).ok().says("nothing to take back").never_says("Not done");
    });
}

#[test]
fn keeps_a_branch_that_someone_has_pushed_to_or_built_on() {
    for pushed in [false, true] {
        on_both(|stage, issue| {
            let branch = coded(stage, issue);
            stage.repo.commit(if pushed { &branch } else { "mine" }, "Mine", &[("mine.txt", "")]);
            if !pushed {
                let stacked = stage.repo.open_pull(MAINTAINER, "mine", "On top", "");
                stacked.with_pull(|pull| pull.base.clone_from(&branch));
            }
            undo(stage, "run").ok().says(if pushed {
                "its head is not"
            } else {
                "another pull request"
            });
            assert_eq!(stage.repo.item(2).get().open, pushed);
            assert!(stage.repo.branches().contains_key(&branch));
        });
    }
}

#[test]
fn an_outage_keeps_the_marker_that_the_next_undo_needs() {
    let (stage, _) = staged(false);
    let pull = stage.pull(AUTHOR, &[("a.txt", "one\n")]);
    let thread = stage.repo.thread_name(pull.thread(MAINTAINER, "a.txt", 1, "Why?"));
    let effects =
        json!([{"kind": "resolve_thread", "thread": thread}, {"kind": "comment", "body": "Done."}]);
    act(&stage, &pull, "run", &effects);
    stage.github.traffic().inject(|call| {
        (call.write.is_some() && call.is_for(&["/graphql"])).then(|| Fault::status(503))
    });
    undo(&stage, "run").exits(1);
    stage.github.traffic().reset();
    undo(&stage, "run").ok();
    assert!(!pull.pull().threads[0].resolved && pull.comments().is_empty());
}
