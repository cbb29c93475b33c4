//! Each effect on the other forges: made once, or refused before any write.

use harness_testkit::World;
use harness_testkit::git::{commit, git};
use harness_testkit::github::MAINTAINER;
use harness_testkit::gitlab::{BOT_LOGIN, GitLab};
use harness_testkit::jira::{DEPLOYMENTS, Jira};
use serde_json::{Value, json};

/// To send one of these twice leaves the forge as it is.
const SENT_AGAIN: [&str; 5] =
    ["react", "link_issues", "set_fields", "transition", "request_reviewers"];

/// `other` is the number of a second issue.
fn on_issues(other: u64) -> Value {
    json!([
        {"kind": "comment", "body": "Hello.", "sticky": true},
        {"kind": "react", "reaction": "eyes"},
        {"kind": "add_labels", "labels": ["old"]},
        {"kind": "remove_labels", "labels": ["old"]},
        {"kind": "create_issue", "title": "A part", "body": "Of it."},
        {"kind": "update_issue", "title": "Export panics"},
        {"kind": "link_issues", "to": other, "relation": "relates_to"},
        {"kind": "assign", "users": [MAINTAINER]},
        {"kind": "set_milestone", "title": "v2"},
        {"kind": "set_fields", "values": {"Size": 3}},
        {"kind": "transition", "name": "Start"},
        {"kind": "start_workflow", "name": "ci"},
        {"kind": "close"},
    ])
}

fn on_pulls(thread: &str) -> Value {
    json!([
        {"kind": "review", "verdict": "comment", "body": "Notes.", "comments": [{"path": "a.rs", "line": 1, "body": "Here."}]},
        {"kind": "reply", "thread": thread, "body": "Because."},
        {"kind": "resolve_thread", "thread": thread},
        {"kind": "request_reviewers", "users": [MAINTAINER]},
        {"kind": "update_pr", "title": "Better"},
        {"kind": "set_status", "name": "ci", "state": "success", "description": "Clean"},
    ])
}

/// Runs each effect alone, under a grant of that kind. Gives the kinds that were refused.
fn refused(world: &World, target: &str, effects: &Value) -> Vec<String> {
    let mut refused = Vec::new();
    world.write("config/a.md", "Help.");
    for effect in effects.as_array().unwrap() {
        let kind = effect["kind"].as_str().unwrap();
        let limits = if effect["name"] == "ci" { "{allowed: [ci]}" } else { "{}" };
        let settings = match kind {
            "set_fields" => "settings: {board_number: 7}",
            "close" => "settings: {close_transition: Close}",
            _ => "",
        };
        world.write(
            "config/harness/a.yaml",
            format!("agent: a.md\ngrant: {{{kind}: {limits}}}\n{settings}"),
        );
        world.write("result.json", json!({"effects": [effect]}).to_string());
        let run = |words: &[&str]| world.run(&[words, &["--config", "config", "--json"]].concat());
        let first = run(&["run", "a", target, "--result", "result.json"]).json();
        if first["status"] == "failed" {
            let writes = first["effects"].as_array().unwrap();
            assert!(writes.iter().all(|write| write["key"] == "failure"), "{first}");
            refused.push(kind.to_owned());
        } else {
            assert_eq!(first["effects"][0]["kind"], kind, "{first}");
            let again = run(&["apply", first["run_dir"].as_str().unwrap()]).ok().json();
            assert!(again["effects"] == json!([]) || SENT_AGAIN.contains(&kind), "{again}");
        }
    }
    refused
}

#[test]
fn on_gitlab() {
    let (mut world, gitlab) = (crate::world(), GitLab::start());
    gitlab.connect(&mut world, BOT_LOGIN);
    let repo = gitlab.repo();
    repo.with(|repo| repo.milestones.push("v2".into()));
    let [issue, other] = ["One", "Two"].map(|title| repo.open_issue("ann", title, ""));
    let lacking = refused(&world, &issue.url(), &on_issues(other.get().number));
    assert_eq!(lacking, ["set_fields", "transition"]);
    repo.commit("topic", "Work", &[("a.rs", "one\n")]);
    let pull = repo.open_pull("ann", "topic", "Work", "");
    let thread = pull.thread(MAINTAINER, "a.rs", 1, "Why?");
    assert_eq!(refused(&world, &pull.url(), &on_pulls(&format!("{thread:040x}"))), [""; 0]);
}

#[test]
fn on_jira() {
    for deployment in DEPLOYMENTS {
        let (mut world, jira) = (crate::world(), Jira::start(deployment));
        jira.connect(&mut world);
        jira.state().versions.push("v2".into());
        let [issue, _] = ["One", "Two"].map(|title| jira.open_issue("ann", title, "Text."));
        let lacking = refused(&world, &jira.issue_url(&issue), &on_issues(2));
        assert_eq!(lacking, ["react", "set_fields", "start_workflow"]);
        let seen = jira.issue(&issue);
        assert_eq!((&*seen.summary, seen.assignee.as_deref()), ("Export panics", Some(MAINTAINER)));

        world.write("config/harness/a.yaml", "agent: a.md\ngrant: {close: {}}");
        world.write("result.json", json!({"effects": [{"kind": "close"}]}).to_string());
        let url = jira.issue_url(&jira.open_issue("ann", "Three", "Text."));
        let close = ["run", "a", &url, "--result", "result.json", "--config", "config"];
        world.run(&close).exits(1).says("settings.close_transition");
    }
}

#[test]
fn on_the_local_forge() {
    let mut world = crate::world();
    world.set("HARNESS_LOCAL_FORGE", world.path("forge"));
    let work = world.write("work/README.md", "").parent().unwrap().to_owned();
    git(&work, &["init", "-qb", "main"]);
    commit(&work, "Start", &[("README.md", "Widgets")]);
    git(&work, &["switch", "-qc", "topic"]);
    commit(&work, "Work", &[("a.rs", "one\n")]);
    git(&work, &["switch", "-q", "main"]);
    git(&work, &["clone", "-q", "--bare", ".", "../forge/acme/widgets/repo.git"]);
    for (path, text) in [
        ("board-7.yaml", "fields: [Size]\ncards: {acme/widgets#1: {}}"),
        ("widgets/project.yaml", &format!("members: {{{MAINTAINER}: write}}")),
        ("widgets/issues/1.md", "# One"),
        ("widgets/issues/2.md", "# Two"),
        ("widgets/pulls/3.md", "---\nhead: topic\n---\n# Work"),
        ("widgets/pulls/3/1.md", "---\npath: a.rs\nline: 1\n---\nWhy?"),
    ] {
        world.write(&format!("forge/acme/{path}"), text);
    }
    assert_eq!(refused(&world, "forge/acme/widgets/issues/1.md", &on_issues(2)), ["transition"]);
    assert_eq!(refused(&world, "forge/acme/widgets/pulls/3.md", &on_pulls("1")), [""; 0]);
}
