//! Each agent on the fake Jira, and a poll of a large project. A shell line stands in for the agent.

use std::path::Path;
use std::time::Duration;

use harness_testkit::World;
use harness_testkit::github::{Auth, GitHub, REPO};
use harness_testkit::jira::{DEPLOYMENTS, Deployment, Jira, PROJECT};
use serde_json::{Value, json};

use crate::timing::{Goal, median, millis, report, timed};

const ISSUES: usize = 5_000;

pub(crate) fn run(binary: &Path) {
    for deployment in DEPLOYMENTS {
        for agent in ["triage", "prioritize", "scribe", "code"] {
            let mut requests = 0;
            let time = median(3, || {
                let time;
                (time, requests) = sample(binary, deployment, agent);
                time
            });
            show(&format!("{deployment:?}, {agent}"), time, requests);
        }
        for changed in [0, 50, ISSUES] {
            let (world, jira) = connect(binary, deployment);
            jira.state().clock_offset = -86_400;
            let keys: Vec<_> =
                (0..ISSUES).map(|_| jira.open_issue("ann", "Old", "Text.")).collect();
            jira.state().clock_offset = -600;
            keys[..changed].iter().for_each(|key| _ = jira.comment(key, "bob", "Me too."));
            let time = timed(|| world.run(&["poll", "jira", "--project", PROJECT]).ok());
            let what = format!("{deployment:?}, poll of {ISSUES} issues, {changed} changed");
            show(&what, time, jira.traffic().exchanges().len());
        }
    }
}

fn show(what: &str, time: Duration, requests: usize) {
    report(what, millis(time), "ms", Goal::None);
    report("  requests to Jira", requests as f64, "", Goal::None);
}

fn connect(binary: &Path, deployment: Deployment) -> (World, Jira) {
    let (mut world, jira) = (World::new(binary), Jira::start(deployment));
    jira.connect(&mut world);
    (world, jira)
}

fn sample(binary: &Path, deployment: Deployment, agent: &str) -> (Duration, usize) {
    let ((mut world, jira), github) = (connect(binary, deployment), GitHub::start());
    github.connect(&mut world, Auth::Personal);
    github.repo().with(|repo| repo.visibility = "private".into());
    world.write("config/config.yaml", format!("jira: {{{PROJECT}: {{repository: {REPO}}}}}"));
    world.write("notes/sync.md", "We agreed to guard the exporter.");
    world.set("SCRIBE_NOTES", "notes").set("SCRIBE_DRY_RUN", "false");
    let issue = jira.open_issue("ann", "Export crashes on empty lists", "It panics.");
    let url = jira.issue_url(if agent == "scribe" { PROJECT } else { &issue });
    let work = if agent == "code" { "echo x >x; git add x; git commit -qm 'Add x'" } else { ":" };
    let line = crate::agents::with_result(work, &result(agent));
    let time =
        timed(|| world.run(&["run", agent, &url, "--config", "config", "--command", &line]).ok());
    assert_eq!(jira.bot_comments(&issue).len(), 1);
    (time, jira.traffic().exchanges().len())
}

fn result(agent: &str) -> Value {
    match agent {
        "triage" => crate::triage::clear_bug(),
        "prioritize" => json!({
            "reach": 1, "impact": 2, "confidence": 0.8, "effort": 1,
            "reasoning": {"reach": "a", "impact": "b", "confidence": "c", "effort": "d"},
        }),
        "scribe" => json!({
            "topics": [{"topic": "Exports", "summary": "Agreed.", "confidence": 0.9, "public_safe": true, "existing_issue": 1}],
            "new_issues": [{"title": "Add a cache", "summary": "s", "body": "Why.", "confidence": 0.9, "public_safe": true}],
            "stats": {"notes_processed": 1, "topics_extracted": 2, "existing_matched": 1, "new_proposed": 1, "omitted": 0},
        }),
        _ => json!({"target_branch": "main"}),
    }
}
