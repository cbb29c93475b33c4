//! A public project may show its issues, merge requests, files or logs to members alone.

use harness_testkit::github::MAINTAINER;

use super::*;
use crate::stage::{SHOW_CONTEXT, assert_holds};

const SECRET: &str = "Initech";

fn closing(parts: &[&'static str]) -> Lab {
    let lab = Lab::new();
    lab.repo.gitlab(|it| it.members_only = parts.into());
    lab
}

fn question() -> Value {
    serde_json::from_str(QUESTION).unwrap()
}

/// What an agent is given, and what `shell` prints inside.
fn shown(lab: &Lab, agent: &str, item: &ItemHandle, shell: &str, result: &Value) -> String {
    let line = format!(
        "({SHOW_CONTEXT}; {shell}) 2>&1; echo '{result}' >\"$HARNESS_OUTPUT_DIR/agent-result.json\""
    );
    let run = lab.world.run(&["run", agent, &item.url(), "--json", "--command", &line]).ok().json();
    lab.world.read(&format!("{}/transcript.jsonl", run["run_dir"].as_str().unwrap()))
}

#[test]
fn a_members_only_issue_reaches_a_public_merge_request_only_by_agreement() {
    let lab = closing(&["issues"]);
    let url = lab.issue().url();
    let code = ["run", "code", &url, "--command", &crate::jira::fixing()];
    lab.world.run(&code).exits(2).says("issues of acme/widgets are for members only");
    assert_eq!(lab.gitlab.traffic().writes(), [""; 0]);
    lab.world.write("trusted/config.yaml", "may_publish_from: [acme/widgets]\n");
    lab.world.run(&[&code[..], &["--config", "trusted"]].concat()).ok();
    assert_eq!(lab.repo.pulls().len(), 1);
}

#[test]
fn members_only_issues_are_triaged_unless_the_jobs_log_is_public() {
    let mut lab = closing(&["issues"]);
    let issue = lab.issue();
    lab.repo.open_issue("alice", "Other", SECRET);
    assert!(shown(&lab, "triage", &issue, "harness read issue 2", &question()).contains(SECRET));
    lab.world.set("CI_JOB_URL", format!("{}/-/jobs/1", lab.repo.url()));
    lab.run("triage", &issue.url(), &question(), &[]).exits(2).says("writes to its job logs");
    lab.repo.gitlab(|it| it.private_jobs = true);
    lab.run("triage", &issue.url(), &question(), &[]).ok();
}

#[test]
fn members_only_files_do_not_reach_a_public_issue() {
    let lab = closing(&["repository"]);
    lab.run("triage", &lab.issue().url(), &question(), &[]).exits(2).says("the files of");
    assert_eq!(lab.gitlab.traffic().writes(), [""; 0]);
}

#[test]
fn a_run_on_a_public_merge_request_sees_no_members_only_issue_or_log() {
    let lab = closing(&["issues", "builds"]);
    let issue = lab.repo.open_issue("alice", SECRET, SECRET);
    lab.repo.commit("topic", "Work", &[("a", "a")]);
    let pull = lab.repo.open_pull(MAINTAINER, "topic", "Guard the exporter", "Fixes #1");
    let job = lab.repo.add_check(&pull.pull().head_sha, "tests", Some("failure"), SECRET);
    let reads = format!(
        "harness read issue 1; harness read pull {}; harness read search tech; harness read log {job}",
        issue.url()
    );
    let retro = json!({"summary": "Fine.", "proposals": []});
    for (agent, result) in [("review", review(&pull, "approve", &[])), ("retro", retro)] {
        let refusals = ["the issues of", "the job logs of"];
        assert_holds(&shown(&lab, agent, &pull, &reads, &result), &refusals, &[SECRET]);
    }
    lab.world.run(&["run", "fix", &pull.url(), "--command", SHOW_CONTEXT, "--out", "fix"]);
    assert_holds(&lab.world.read("fix/transcript.jsonl"), &["tests: "], &[SECRET]);
}

#[test]
fn a_run_on_a_public_issue_sees_no_members_only_merge_request() {
    let lab = closing(&["merge_requests"]);
    let issue = lab.issue();
    lab.repo.commit("topic", "Work", &[("a", "a")]);
    lab.repo.open_pull(MAINTAINER, "topic", SECRET, "Fixes #1");
    let shown = shown(&lab, "triage", &issue, "harness read pull 2", &question());
    assert_holds(&shown, &["the merge requests of"], &[SECRET]);
}

#[test]
fn a_members_only_issue_is_not_carried_into_another_public_project() {
    let (lab, name) = (closing(&["issues"]), "acme/tools");
    let other = lab.gitlab.add_repo(name);
    other.grant(BOT_LOGIN, "write");
    lab.world.write("trusted/config.yaml", "create_issues: {allow_targets: {orgs: [acme]}}\n");
    let result = crate::retro::retro(&[(name, "Lint more")]);
    lab.run("retro", &lab.issue().url(), &result, &["--config", "trusted"])
        .exits(1)
        .says("more private");
    assert!(other.issues().is_empty());
}
