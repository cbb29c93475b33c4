//! Each agent on the fake GitLab, with a shell line for its model, and polls of a large project.

use std::path::Path;

use harness_testkit::World;
use harness_testkit::github::{GitHub, MAINTAINER, REPO};
use harness_testkit::gitlab::{BOT_LOGIN, GitLab};
use serde_json::json;

use crate::timing::{Goal, median, millis, report, timed};

const AGENTS: [&str; 7] = ["triage", "code", "review", "fix", "prioritize", "retro", "scribe"];
const ISSUES: u64 = 5_000;

pub(crate) fn run(binary: &Path) {
    agents(&AGENTS, || {
        let (world, gitlab) = connected(binary);
        (world, gitlab.into())
    });
    polls(binary);
}

/// Either fake will do, as one type drives both.
pub(crate) fn agents(names: &[&str], connect: impl Fn() -> (World, GitHub)) {
    for agent in names {
        let mut requests = 0;
        let time = median(3, || {
            let (mut world, forge) = connect();
            let (target, script) = prepare(&mut world, &forge, agent);
            let time = timed(|| {
                world
                    .run(&["run", agent, &target, "--json", "--command", &script])
                    .ok()
                    .says("\"done\"")
            });
            requests = forge.traffic().exchanges().len();
            time
        });
        report(&format!("{agent}: whole run"), millis(time), "ms", Goal::None);
        report("  requests, git's included", requests as f64, "", Goal::None);
    }
}

fn connected(binary: &Path) -> (World, GitLab) {
    let (mut world, gitlab) = (World::new(binary), GitLab::start());
    gitlab.connect(&mut world, BOT_LOGIN);
    (world, gitlab)
}

/// The target, and the script that stands in for the agent.
fn prepare(world: &mut World, forge: &GitHub, agent: &str) -> (String, String) {
    let repo = forge.repo();
    let issue = repo.open_issue(MAINTAINER, "Export crashes", "Exporting an empty list panics.");
    let head = repo.commit("topic", "Work", &[("export.txt", "draft\n")]);
    let pull = repo.open_pull(MAINTAINER, "topic", "Add an export", "Please.");
    let commit = "echo final >export.txt; git add .; git commit -qm 'Finish the export'";
    let (target, work, result) = match agent {
        "triage" => (issue.url(), ":", crate::triage::clear_bug()),
        "code" => (issue.url(), commit, json!({"target_branch": "main"})),
        "review" => {
            let finding = json!({"severity": "high", "category": "logic", "file": "export.txt", "line": 1, "description": "A draft."});
            (
                pull.url(),
                ":",
                json!({"action": "request-changes", "pr_number": 2, "repo": REPO, "head_sha": head, "body": "One fault.", "findings": [finding]}),
            )
        }
        "fix" => {
            let action =
                json!({"type": "fix", "finding": "A draft.", "description": "Finished it."});
            (
                pull.url(),
                commit,
                json!({"pr_number": 2, "trigger_source": "human", "summary": "Done.", "tests_passed": true, "files_changed": [], "actions": [action]}),
            )
        }
        "prioritize" => {
            let why = json!({"reach": "r", "impact": "i", "confidence": "c", "effort": "e"});
            (
                issue.url(),
                ":",
                json!({"reach": 1, "impact": 2, "confidence": 0.8, "effort": 1, "reasoning": why}),
            )
        }
        "retro" => (pull.url(), ":", json!({"summary": "It went well.", "proposals": []})),
        _ => {
            repo.with(|repo| repo.visibility = "private".into());
            world.write("notes/sync.md", "We agreed to add a cache.");
            world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "false");
            let new = json!({"title": "Cache", "summary": "s", "body": "## Problem", "confidence": 0.9, "public_safe": true});
            let stats = json!({"notes_processed": 1, "topics_extracted": 1, "existing_matched": 0, "new_proposed": 1, "omitted": 0});
            (repo.url(), ":", json!({"topics": [], "new_issues": [new], "stats": stats}))
        }
    };
    (target, crate::agents::with_result(work, &result))
}

fn polls(binary: &Path) {
    let (world, gitlab) = connected(binary);
    let repo = gitlab.repo();
    gitlab.advance(-86_400);
    for number in 0..ISSUES {
        repo.open_issue("reporter", &format!("Issue {number}"), "It is old.");
    }
    gitlab.advance(86_400);
    let poll = |case: &str, runs: usize| {
        gitlab.traffic().reset();
        let flags = ["poll", "gitlab", "--project", REPO, "--json", "--pipeline", "jobs.yml"];
        let time = timed(|| {
            assert_eq!(world.run(&flags).ok().json()["matches"].as_array().unwrap().len(), runs);
        });
        report(&format!("poll of 5,000 issues, {case}"), millis(time), "ms", Goal::None);
        report("  requests", gitlab.traffic().exchanges().len() as f64, "", Goal::None);
    };
    poll("the first", 0);
    poll("none changed", 0);
    for number in 1..=20 {
        repo.item(number).comment(MAINTAINER, "/fs-triage");
    }
    poll("20 with a command", 20);
    for number in 1..=ISSUES {
        repo.item(number).label(MAINTAINER, "backlog");
    }
    poll("all relabelled", 0);
}
