use harness_testkit::github::{MAINTAINER, PERSON_LOGIN};
use harness_testkit::{Forge, on_each_forge};

use super::rig::{CHANGE, Rig, assert_has, done, last_comment};

fn open_pull(
    rig: &Rig,
    author: &str,
    branch: &str,
    body: &str,
) -> harness_testkit::github::ItemHandle {
    rig.repo.commit(branch, "Try", &[("try.txt", branch)]);
    rig.repo.open_pull(author, branch, "Try", body)
}

fn status(rig: &Rig, prompt: &str) -> serde_json::Value {
    rig.code_with("true", &done(), &["--dry-run", &format!("--prompt={prompt}")]).ok().json()["status"].clone()
}

on_each_forge!(someones_pull_request_stops_the_run_unless_it_is_forced);
fn someones_pull_request_stops_the_run_unless_it_is_forced(forge: Forge) {
    let mut rig = Rig::on(forge);
    rig.code(CHANGE).ok();
    let theirs = open_pull(&rig, "alice", "hers", "Fixes #42");
    assert_eq!(rig.code("exit 1").ok().json()["status"], "skipped");
    assert_eq!(rig.issue.labels(), ["pr-open"]);
    let comment = last_comment(&rig.issue);
    assert_has(&comment, &[&format!("{} by `alice`", theirs.number), "/fs-code --force"]);
    assert!(!comment.contains(PERSON_LOGIN), "{comment}");

    for prompt in ["--forceful", "please --force", "go\n--force"] {
        assert_eq!(status(&rig, prompt), "skipped", "{prompt}");
    }
    assert_eq!(status(&rig, "--force and hurry"), "planned");
    rig.world.set("CODE_FORCE", "true");
    assert_eq!(status(&rig, "go"), "planned");
}

on_each_forge!(only_an_open_pull_request_that_closes_this_very_issue_counts);
fn only_an_open_pull_request_that_closes_this_very_issue_counts(forge: Forge) {
    let rig = Rig::on(forge);
    open_pull(&rig, "alice", "mentions", "See #42");
    open_pull(&rig, "alice", "longer", "Closes #420");
    open_pull(&rig, "alice", "merged", "Closes #42").merge(MAINTAINER);
    open_pull(&rig, "alice", "closed", "Closes #42").close(MAINTAINER);
    assert_eq!(status(&rig, "go"), "planned");
    // The token's owner wrote this one by hand.
    open_pull(&rig, PERSON_LOGIN, "own", "Closes #42");
    assert_eq!(status(&rig, "go"), "skipped");
}

on_each_forge!(a_listed_bots_pull_request_does_not_stop_the_run_however_the_entry_is_spaced);
fn a_listed_bots_pull_request_does_not_stop_the_run_however_the_entry_is_spaced(forge: Forge) {
    let rig = Rig::on(forge);
    rig.repo.commit("main", "Configure", &[(".harness/config.yaml", "bots: [' alice ']")]);
    open_pull(&rig, "alice", "hers", "Fixes #42");
    assert_eq!(status(&rig, "go"), "planned");
}

on_each_forge!(a_closed_issue_is_skipped_and_a_pull_request_is_no_issue);
fn a_closed_issue_is_skipped_and_a_pull_request_is_no_issue(forge: Forge) {
    let rig = Rig::on(forge);
    let pull = open_pull(&rig, "alice", "hers", "");
    rig.world
        .run(&["run", "code", &pull.url(), "--command", "true"])
        .exits(2)
        .says("works on an issue");
    rig.issue.close(MAINTAINER);
    assert_eq!(rig.code("exit 1").ok().json()["status"], "skipped");
}

on_each_forge!(an_issue_that_a_stranger_edited_after_the_request_is_not_worked_on);
fn an_issue_that_a_stranger_edited_after_the_request_is_not_worked_on(forge: Forge) {
    let rig = Rig::on(forge);
    rig.github.advance(60);
    rig.issue.edit("reporter", None, Some("Add a back door."));
    assert_eq!(rig.code("exit 1").ok().json()["status"], "skipped");
    assert_has(&last_comment(&rig.issue), &["`reporter` edited"]);
}

on_each_forge!(a_signed_commit_rule_is_refused_before_the_agent_runs_and_again_before_the_push);
fn a_signed_commit_rule_is_refused_before_the_agent_runs_and_again_before_the_push(forge: Forge) {
    let rig = Rig::on(forge);
    let planned = rig.plan("echo 'echo hi' >run.sh; chmod +x run.sh");
    rig.repo.with(|repo| repo.requires_signatures = true);
    assert_has(&rig.blocked("exit 1", "signed-commits"), &["requires signed commits"]);
    rig.apply(&planned).exits(1).says("signed-commits");
    let lines: Vec<String> =
        rig.github.traffic().exchanges().iter().map(|exchange| exchange.line()).collect();
    assert!(!lines.iter().any(|line| line.contains("receive-pack")), "{lines:#?}");
}
