//! Our workflows against actionlint, the action's installer against curl, and the router against
//! GitHub's published webhook examples.

use std::path::{Path, PathBuf};

use harness_testkit::Output;
use harness_testkit::server::{Reply, Server};
use serde_json::Value;

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[test]
fn generated_and_shipped_workflows_pass_actionlint() {
    let world = crate::world();
    harness_testkit::git::git(&world.path(""), &["init", "--quiet"]);
    let lint = || Output::of(&mut world.program(crate::tool("actions/env/bin/actionlint")));
    for shipped in std::fs::read_dir(project(".github/workflows")).unwrap().map(Result::unwrap) {
        world.write(
            &format!(".github/workflows/{}", shipped.file_name().display()),
            std::fs::read(shipped.path()).unwrap(),
        );
    }
    world.run(&["init"]).ok();
    lint().ok();
    world.write(
        ".harness/flows.yml",
        "flows: {a: {run: {agent: retro}, rules: [{id: a, when: {schedule: 0 9 * * 1}}, {id: b, when: {event: issue_comment, has_labels: it's}}]}}",
    );
    world.run(&["init", "--split", "--force"]).ok();
    lint().ok();

    // With the action beside it, actionlint checks its metadata and the inputs that it is given.
    let path = ".github/workflows/harness.yml";
    let local = regex::Regex::new(" uses: .*")
        .unwrap()
        .replace_all(&world.read(path), " uses: ./")
        .into_owned();
    world.write("action.yml", std::fs::read(project("action.yml")).unwrap());
    world.write(path, &local);
    lint().ok();
    world.write(path, local.replace("stage:", "stag:"));
    lint().exits(1).says("\"stag\" is not defined");
}

#[test]
fn every_published_webhook_example_is_understood() {
    let mut world = crate::world();
    world.set("GITHUB_REPOSITORY", "acme/widgets");
    // A rule that is tried on everything, and that nothing matches, so no request is due.
    let off = [
        "triage",
        "code",
        "review",
        "fix",
        "fix-stop",
        "prioritize",
        "retro",
        "scribe",
        "implement",
    ]
    .map(|name| format!("{name}: {{enabled: false}}"));
    let rule = "any: {run: {comment: x}, rules: [{id: any, from: both, when: {trigger: \"event.entity.id < 1 || event.actor.id == ''\"}}]}";
    world.write("config/flows.yml", format!("flows: {{{}, {rule}}}", off.join(", ")));
    let index =
        crate::tool("actions/node_modules/@octokit/webhooks-examples/api.github.com/index.json");
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(index).unwrap()).unwrap();
    let (mut read, mut routed) = (0, 0);
    for event in &events {
        let name = event["name"].as_str().unwrap();
        for example in event["examples"].as_array().unwrap() {
            world.write("event.json", example.to_string());
            let flags = [
                "dispatch",
                "--event",
                "event.json",
                "--event-name",
                name,
                "--config",
                "config",
                "--dry-run",
                "--json",
            ];
            let answer = world.run(&flags).ok().json();
            assert_eq!(answer["matches"], serde_json::json!([]), "{name}");
            let action = example["action"].as_str().unwrap_or_default();
            let known = harness_model::event::NAMES
                .iter()
                .any(|(event, actions)| *event == name && actions.contains(&action));
            let why = answer["rules"][0]["why"].as_str();
            assert_eq!(why.is_some(), known, "{name} {action}: {answer}");
            assert!(
                why.is_none_or(|why| why.contains("is false") || why.contains("bots'")),
                "{name} {action}: {answer}"
            );
            (read, routed) = (read + 1, routed + usize::from(known));
        }
    }
    println!("{read} examples of {} events; {routed} can match a rule", events.len());
    assert!(read > 300 && routed > 30);
}

#[test]
fn the_action_installs_only_a_binary_that_has_its_checksum() {
    const SUM: &str = "9a3a45d01531a20e89ac6ae10b0b0beb0492acd7216a368aa062d1a5fecaf9cd";
    let releases = Server::http(|request| {
        match (request.path.split('/').nth(5), request.path.ends_with(".sha256")) {
            (Some("v1" | "v2"), true) => Reply::new(200, format!("{SUM}  harness\n")),
            (Some("v1"), false) => Reply::new(200, "binary"),
            (Some("v2"), false) => Reply::new(200, "tampered"),
            _ => Reply::new(404, ""),
        }
    });
    let download = |version: &str, pinned: &str| {
        let world = crate::world();
        let mut script = world.program(project("scripts/action/download.sh"));
        script.envs([
            ("ACTION_REPOSITORY", "acme/harness"),
            ("ACTION_REF", version),
            ("SHA256", pinned),
            ("GITHUB_SERVER_URL", &releases.url()),
        ]);
        script
            .env("RUNNER_TEMP", world.path(""))
            .env("GITHUB_ACTION_PATH", project("scripts"))
            .env("GITHUB_OUTPUT", world.write("output", ""));
        let status = Output::of(&mut script).status;
        (
            status,
            world.path("harness-bin/harness").exists(),
            world.read("output").starts_with("sources="),
        )
    };
    assert_eq!(download("v1", ""), (Some(0), true, false));
    assert_eq!(download("v2", ""), (Some(1), false, false));
    assert_eq!(download("v1", &SUM.replace('9', "0")), (Some(1), false, false));
    assert_eq!(download("v3", ""), (Some(0), false, true));
    assert_eq!(download("main", SUM), (Some(1), false, false));
}
