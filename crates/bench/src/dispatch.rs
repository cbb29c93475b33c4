//! An event that matches nothing.

use std::path::Path;

use harness_testkit::World;
use harness_testkit::github::{Auth, GitHub, MAINTAINER};
use serde_json::json;

use crate::timing::{Goal, median, millis, report, timed};

pub(crate) fn run(binary: &Path) {
    let (mut world, github) = (World::new(binary), GitHub::start());
    github.connect(&mut world, Auth::App);
    let repo = github.repo();
    let flows =
        "flows: {hello: {run: {comment: Hello.}, rules: [{id: hello, when: {command: /hello}}]}}";
    repo.commit("main", "Configure", &[(".harness/flows.yml", flows)]);
    repo.clone_to(&world.path(""));
    harness_testkit::git::git(&world.path(""), &["remote", "set-url", "origin", &repo.url()]);
    let comment = json!({"id": 1, "body": "Thanks.", "user": {"login": MAINTAINER}});
    let issue = repo.open_issue(MAINTAINER, "Export crashes", "It panics.").json();
    let event =
        json!({"action": "created", "repository": repo.json(), "issue": issue, "comment": comment});
    let event = world.write("event.json", event.to_string());
    world.set("GITHUB_EVENT_PATH", event).set("GITHUB_EVENT_NAME", "issue_comment");
    github.traffic().reset();
    for (case, arguments) in [
        ("as the action runs it", &["dispatch", "--config", ".harness"][..]),
        ("with rules read from a checkout's commits", &["dispatch"]),
    ] {
        let time = median(51, || timed(|| world.run(arguments).ok().says("no rule matches")));
        report(&format!("No match, {case}"), millis(time), "ms", Goal::AtMost(10.0));
    }
    report("  requests", github.traffic().exchanges().len() as f64, "", Goal::AtMost(0.0));
}
