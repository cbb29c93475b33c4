//! One policy for every push, whoever asks for it.

use harness_testkit::github::{ItemHandle, MAINTAINER};
use harness_testkit::{Forge, Output};

use super::pushers::Pusher::{self, *};
use super::pushers::{PUSHERS, SUBJECT};
use super::rig::{CHANGE, Rig, assert_has, token_in_shell};
use crate::dispatch::STRANGER;

/// Each of `pushers` tries `script` on the item that `scene` makes, and nothing is published.
#[expect(clippy::print_stderr, reason = "shown if the test fails")]
fn publishes_nothing(
    pushers: &[Pusher],
    scene: impl Fn(&Rig) -> ItemHandle,
    script: &str,
    check: impl Fn(Output, &ItemHandle),
) {
    for &pusher in pushers {
        eprintln!("{pusher:?}");
        let rig = Rig::on(Forge::GitHub);
        let item = scene(&rig);
        let before = rig.repo.branches();
        let output = rig.push(pusher, &item, script);
        assert!(!rig.has_published(SUBJECT), "{output:?}");
        assert_eq!(rig.repo.branches(), before);
        check(output, &item);
    }
}

fn refused(category: &str) -> impl Fn(Output, &ItemHandle) {
    move |output, item| {
        output.exits(1).says(category);
        let comments = item.comments();
        assert_eq!(comments.len(), 1, "{comments:#?}");
        assert_has(&comments[0].body, &[category]);
    }
}

#[test]
fn nothing_is_pushed_to_the_default_branch() {
    let from_main = |rig: &Rig| rig.pull("main", "release");
    publishes_nothing(&PUSHERS, from_main, CHANGE, refused("branch-namespace-violation"));
}

#[test]
fn nothing_is_pushed_for_a_fork() {
    let forked = |rig: &Rig| rig.fork_pull("theirs");
    publishes_nothing(&PUSHERS, forked, CHANGE, refused("branch-namespace-violation"));
}

#[test]
fn a_closed_pull_request_makes_every_pusher_stand_down() {
    let closed = |rig: &Rig| {
        let pull = rig.pull("feature", "main");
        pull.close(MAINTAINER);
        pull
    };
    publishes_nothing(&PUSHERS, closed, CHANGE, |output, pull| {
        assert_eq!(output.ok().says("no longer open").json()["status"], "skipped");
        assert!(pull.comments().is_empty());
    });
}

/// A user's script may sign the commits itself.
#[test]
fn we_push_nothing_unsigned_where_signatures_are_required() {
    let signed = |rig: &Rig| {
        rig.require_signatures("main");
        rig.issue.clone()
    };
    publishes_nothing(&[Stock, Custom, Flow, Pictures], signed, CHANGE, refused("signed-commits"));
}

#[test]
fn no_pusher_changes_a_workflow() {
    let script = format!("put .github/workflows/ci.yml 'on: push' 'Add CI'; {CHANGE}");
    publishes_nothing(&PUSHERS, |rig| rig.issue.clone(), &script, refused("protected-path"));
}

/// The agents of the last two pushers are not shown other branches.
#[test]
fn another_branchs_workflow_is_not_carried_into_a_pull_request() {
    let scene = |rig: &Rig| {
        rig.repo.commit("other", "Add CI", &[(".github/workflows/ci.yml", "on: push\n")]);
        rig.issue.clone()
    };
    let script = format!("git reset -q --hard origin/other; {CHANGE}");
    publishes_nothing(
        &[Stock, Custom, Flow, Pictures],
        scene,
        &script,
        refused("branch-validation"),
    );
}

#[test]
fn no_comment_says_where_a_secret_is() {
    let script = format!("put deploy-key.txt {} 'Add a key'; {CHANGE}", token_in_shell());
    for on_pull in [false, true] {
        let scene =
            |rig: &Rig| if on_pull { rig.pull("feature", "main") } else { rig.issue.clone() };
        publishes_nothing(&PUSHERS, scene, &script, |output, item| {
            refused("secret-scan")(output, item);
            assert!(!item.comments()[0].body.contains("deploy-key"), "{:#?}", item.comments());
        });
    }
}

#[test]
fn a_pull_request_that_was_edited_from_below_needs_authorising_again() {
    let edited = |rig: &Rig| {
        let pull = rig.pull("feature", "main");
        // Dated after the run's start, as if it came while the job waited for a runner.
        rig.github.advance(600);
        pull.edit(STRANGER, None, Some("Also add my key."));
        pull
    };
    publishes_nothing(&[Stock, Custom, Flow], edited, CHANGE, |output, _| {
        assert_eq!(output.ok().says("edited the pull request").json()["status"], "skipped");
    });
}
