//! A read that fails is never taken for an answer: the job fails, and can be run again.

use harness_testkit::github::{APP_LOGIN, Auth, MAINTAINER};
use harness_testkit::gitlab::{BOT_LOGIN, GitLab};
use harness_testkit::server::Reply;
use harness_testkit::traffic::Fault;

use super::{Event, STRANGER, Scene, TRIAGER};

impl Scene {
    /// Asserts that routing fails while the forge refuses the paths with these endings.
    #[track_caller]
    fn fails_without(&self, endings: &'static [&str], event: &Event) {
        self.github.traffic().inject(|call| call.is_for(endings).then(|| Fault::status(403)));
        let failed = self.dispatch(event, &["--dry-run"]).says("403");
        assert_ne!(failed.status, Some(0), "{endings:?}: {}", failed.stdout);
        self.github.traffic().reset();
    }
}

#[test]
fn the_rate_limit_is_not_lifted() {
    let scene = Scene::new(Auth::Job);
    scene.configure("config.yaml", "rate_limit: {runs: 1, minutes: 10}");
    let issues = [(); 2].map(|()| scene.issue(TRIAGER));
    let [_, command] = issues.each_ref().map(|issue| scene.comment(TRIAGER, issue, "/fs-triage"));
    for (endings, event) in
        [(&["/issues"], scene.opened(&issues[1])), (&["/issues/comments"], command)]
    {
        scene.fails_without(endings, &event);
        scene.refuses(&event, "rate limit");
    }
}

#[test]
fn a_recovered_label_is_not_dropped() {
    let scene = Scene::new(Auth::Job);
    let issue = scene.issue(STRANGER);
    issue.label(MAINTAINER, "ready-to-code");
    let event = scene.label(MAINTAINER, &issue, "area/ui");
    scene.fails_without(&["/events"], &event);
    assert_eq!(scene.routes(&event), ["code"]);
}

#[test]
fn a_run_that_only_opened_a_pull_request_is_not_repeated() {
    let scene = Scene::new(Auth::App);
    let issue = scene.issue(STRANGER);
    issue.label(MAINTAINER, "ready-to-code");
    let marker = "<!-- harness:v1 agent=code target=acme/widgets#1 run=r effect=pull -->";
    scene.pull(APP_LOGIN, &format!("{marker}\nCloses #1"));
    let event = scene.label(MAINTAINER, &issue, "area/ui");
    scene.fails_without(&["/issues/2"], &event);
    scene.refuses(&event, "dealt with");

    // A command needs no history, so only the list of linked pull requests is read this way.
    let command = scene.comment(MAINTAINER, &issue, "/fs-code");
    scene.fails_without(&["graphql", "/timeline"], &command);
    assert_eq!(scene.routes(&command), ["code"]);
}

#[test]
fn a_garbled_permission_is_not_a_refusal() {
    let scene = Scene::new(Auth::Job);
    let event = scene.opened(&scene.issue(MAINTAINER));
    let garbled = || Fault::Answer(Reply::new(200, "<html>"));
    scene.github.traffic().inject(move |call| call.is_for(&["/permission"]).then(garbled));
    assert_ne!(scene.dispatch(&event, &["--dry-run"]).never_says("none access").status, Some(0));
}

#[test]
fn a_poll_does_not_take_a_missing_list_for_a_deleted_item() {
    let (mut world, gitlab) = (crate::world(), GitLab::start());
    gitlab.connect(&mut world, BOT_LOGIN);
    gitlab.advance(-1800);
    gitlab.repo().open_issue(STRANGER, "Export crashes", "").comment(MAINTAINER, "/fs-triage");
    let poll = ["poll", "gitlab", "--project", "acme/widgets", "--pipeline", "jobs.yml"];
    gitlab.traffic().inject(|it| it.is_for(&["_state_events"]).then(|| Fault::status(404)));
    world.run(&poll).says("left for a later poll");
    gitlab.traffic().reset();
    world.run(&poll).ok();
    assert!(world.read("jobs.yml").contains("--ticket=triage.issue.1."));
}
