//! The code agent, with the issue in Jira and the repository elsewhere.

use harness_testkit::gitlab::{BOT_LOGIN, GitLab};

use super::*;

fn code(desk: &Desk, flags: &[&str]) -> Output {
    let url = desk.jira.issue_url(ISSUE);
    desk.harness(&[&["run", "code", &url, "--command", &fixing()], flags].concat())
}

/// The two link to each other, and neither another apply nor another run makes a second of either.
fn opens_one_linked_pull_request(desk: &Desk, repo: &RepoHandle) {
    code(desk, &["--out", "run"]).ok();
    desk.harness(&["apply", "run"]).ok();
    desk.jira.edit(ISSUE, "harness-bot", &json!({"fields": {"summary": "Another title"}}));
    code(desk, &[]).ok();
    let [pull] = repo.pulls().try_into().unwrap();
    assert_holds(&pull.body, &[&format!("[{ISSUE}]({})", desk.jira.issue_url(ISSUE))], &[]);
    assert!(pull.title.contains(ISSUE) && pull.assignees.is_empty(), "{pull:?}");
    assert_eq!(pull.labels, ["ready-for-review"]);
    assert_eq!(repo.git(&["rev-list", "--count", "main..agent/PROJ-1-export-crashes"]).trim(), "2");
    assert_holds(&desk.only_comment(), &[&repo.url()], &[]);
}

#[test]
fn the_pull_request_opens_on_github_and_is_linked_back() {
    let mut desk = Desk::new(Deployment::Cloud);
    let github = desk.with_code();
    opens_one_linked_pull_request(&desk, &github.repo());
}

#[test]
fn the_merge_request_opens_on_gitlab_and_is_linked_back() {
    let (mut desk, gitlab) = (Desk::new(Deployment::DataCenter), GitLab::start());
    gitlab.connect(&mut desk.world, BOT_LOGIN);
    desk.keep_code(&gitlab.repo(), "gitlab");
    opens_one_linked_pull_request(&desk, &gitlab.repo());
}

#[test]
fn a_jira_issue_reaches_a_public_repository_only_by_agreement() {
    let mut desk = Desk::new(Deployment::Cloud);
    code(&desk, &["--dry-run"]).exits(2).says("repository");
    let github = desk.with_code();
    github.repo().with(|repo| repo.visibility = "public".into());
    code(&desk, &[]).exits(2).says("may_publish_from");
    assert_eq!(github.traffic().writes(), NOTHING);
    desk.configure("may_publish_from: [PROJ]\n");
    code(&desk, &[]).ok();
    assert_eq!(github.repo().pulls().len(), 1);
}

#[test]
fn someone_elses_pull_request_for_the_key_stops_the_agent() {
    let mut desk = Desk::new(Deployment::Cloud);
    let github = desk.with_code();
    for (branch, body) in [("other", "Fixes PROJ-12"), ("topic", "Fixes PROJ-1")] {
        github.repo().commit(branch, "Work", &[("a.txt", "a\n")]);
        github.repo().open_pull("ann", branch, "Guard the exporter", body);
    }
    assert_eq!(code(&desk, &[]).ok().json()["status"], "skipped");
    assert_holds(&desk.only_comment(), &["acme/widgets#2"], &["acme/widgets#1"]);
    assert_eq!(desk.labels(), ["pr-open"]);
}
