use std::process::Stdio;
use std::sync::mpsc;
use std::sync::{Barrier, Mutex};

use harness_testkit::github::MAINTAINER;
use harness_testkit::traffic::Fault;
use harness_testkit::{Forge, on_each_forge};

use super::rig::{BRANCH, CHANGE, Rig, assert_has, last_comment};

/// The push, the pull request, its label's definition, the label and the assignee.
const WRITES: usize = 5;

fn planned(forge: Forge) -> (Rig, std::path::PathBuf) {
    let rig = Rig::on(forge);
    rig.issue.comment(MAINTAINER, "/fs-code");
    let run = rig.plan(CHANGE);
    rig.github.traffic().reset();
    (rig, run)
}

#[track_caller]
fn assert_whole(rig: &Rig) {
    let pull = rig.only_pull();
    assert_eq!(
        (pull.labels, pull.assignees),
        (vec!["ready-for-review".to_owned()], vec![MAINTAINER.to_owned()])
    );
    assert_eq!((rig.agent_branches(), rig.subjects(BRANCH).len()), (vec![BRANCH.to_owned()], 1));
}

on_each_forge!(applying_again_writes_nothing_whatever_has_happened_since);
fn applying_again_writes_nothing_whatever_has_happened_since(forge: Forge) {
    let (rig, run) = planned(forge);
    rig.apply(&run).ok();
    assert_eq!(rig.github.traffic().writes().len(), WRITES);
    assert_whole(&rig);
    let pull = rig.repo.item(rig.only_pull().number);
    let again = || {
        rig.github.traffic().reset();
        rig.apply(&run).ok();
        assert_eq!(rig.github.traffic().writes(), [""; 0]);
    };
    again();
    pull.unlabel(MAINTAINER, "ready-for-review");
    rig.repo.commit(BRANCH, "Theirs", &[("theirs.txt", "x")]);
    again();
    pull.merge(MAINTAINER);
    rig.repo.git(&["branch", "-D", BRANCH]);
    again();
}

on_each_forge!(a_lost_reply_to_any_write_makes_no_duplicate);
fn a_lost_reply_to_any_write_makes_no_duplicate(forge: Forge) {
    for write in 1..=WRITES {
        let (rig, run) = planned(forge);
        rig.github.traffic().on_write(write, Fault::LoseReply);
        rig.apply(&run).ok();
        assert_whole(&rig);
    }
}

on_each_forge!(apply_killed_after_any_write_is_finished_by_the_next);
fn apply_killed_after_any_write_is_finished_by_the_next(forge: Forge) {
    for write in 1..=WRITES {
        let (rig, run) = planned(forge);
        let ((stored, on_stored), (killed, on_killed)) = (mpsc::channel(), mpsc::channel::<()>());
        let on_killed = Mutex::new(on_killed);
        let hold = move || {
            stored.send(()).unwrap();
            on_killed.lock().unwrap().recv().ok();
        };
        rig.github.traffic().on_write(write, Fault::Then(Box::new(hold)));
        let mut first = rig.world.command(&["apply", run.to_str().unwrap()]);
        let mut first = first.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        on_stored.recv().unwrap();
        first.kill().and_then(|()| first.wait()).unwrap();
        drop(killed);
        rig.apply(&run).ok();
        assert_whole(&rig);
    }
}

on_each_forge!(a_refused_push_is_reported_and_finished_later);
fn a_refused_push_is_reported_and_finished_later(forge: Forge) {
    let (rig, run) = planned(forge);
    rig.repo.with(|repo| repo.protected_branches.insert(BRANCH.into()));
    rig.apply(&run).exits(1);
    assert_has(&last_comment(&rig.issue), &["`push-rejected`", "GH006"]);
    rig.repo.with(|repo| repo.protected_branches.clear());
    rig.apply(&run).ok();
    assert_whole(&rig);
}

on_each_forge!(of_two_racing_runs_one_pushes_and_the_other_is_skipped);
fn of_two_racing_runs_one_pushes_and_the_other_is_skipped(forge: Forge) {
    let (rig, first) = planned(forge);
    let [second, late] = ["put lib.txt other 'Another way'", "git switch -qc third; put a x A"]
        .map(|script| rig.plan(script));
    // Both have seen that there is no branch before either pushes.
    let both = Barrier::new(2);
    rig.github.traffic().inject(move |call| {
        if call.request.path.ends_with("git-receive-pack") {
            both.wait();
        }
        None
    });
    let status = |run| rig.apply(run).ok().json()["status"].as_str().unwrap().to_owned();
    let mut statuses = std::thread::scope(|scope| {
        [&first, &second].map(|run| scope.spawn(move || status(run))).map(|run| run.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, ["done", "skipped"]);
    assert_eq!(status(&late), "skipped");
    assert_whole(&rig);
    assert_eq!(rig.issue.comments().len(), 1);
}
