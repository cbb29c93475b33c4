//! Starting a stage as a team does, by a command, and what the team does when that goes wrong.

use std::path::PathBuf;
use std::process::Command;

use harness_testkit::Output;
use harness_testkit::github::{ItemHandle, MAINTAINER, REPO};
use harness_testkit::jira::{Jira, PROJECT};
use regex::Regex;
use serde_json::{Value, json};

use super::chain::{Chain, Site, copy};

pub(super) const LEDGER_BRANCH: &str = "harness-poll";
const FAILURE: &str = "effect=failure";
/// Machines 0 and 1 are a schedule's.
const RETRY: usize = 2;
const REPEAT: usize = 3;

/// A run's labels and pushes start nothing, so that each stage is one run.
pub(super) fn commands_only() -> String {
    let flow = |name: &str| {
        let rule = json!({"id": name, "when": {"command": format!("/fs-{name}")}});
        (name.to_owned(), json!({"run": [{"agent": name}], "rules": [rule]}))
    };
    let flows: Value = ["triage", "code", "review", "fix"].into_iter().map(flow).collect();
    json!({"flows": flows}).to_string()
}

enum Place<'a> {
    GitHub(ItemHandle),
    GitLab(ItemHandle),
    Jira(&'a Jira, &'a str),
}

impl Chain {
    fn place(&self, index: usize) -> Place<'_> {
        let name = self.stages[index].target.rsplit('/').next().unwrap();
        match (name.parse().map(|number| self.forge().repo().item(number)), self.site) {
            (Err(_), _) => Place::Jira(self.jira.as_ref().unwrap(), name),
            (Ok(item), Site::GitHubApp | Site::JiraCloudAndGitHub) => Place::GitHub(item),
            (Ok(item), _) => Place::GitLab(item),
        }
    }

    pub(super) fn give_command(&self, index: usize) {
        std::fs::remove_dir_all(self.world.path("runs")).ok();
        let body = format!("/fs-{}", self.stages[index].name);
        match self.place(index) {
            Place::Jira(jira, key) => _ = jira.comment(key, MAINTAINER, &body),
            Place::GitLab(item) => _ = item.comment(MAINTAINER, &body),
            Place::GitHub(item) => {
                let (id, at) = (item.comment(MAINTAINER, &body), self.forge().state().now());
                let user = json!({"login": MAINTAINER, "type": "User"});
                let event = json!({
                    "action": "created", "repository": self.forge().repo().json(), "sender": user,
                    "issue": item.json(), "comment": {"id": id, "body": body, "user": user, "created_at": at},
                });
                self.world.write("event.json", event.to_string());
            }
        }
    }

    /// The CI job that takes the command up.
    pub(super) fn deliver(&self, index: usize, machine: usize) -> Command {
        let mut job = self.world.command(&match self.place(index) {
            Place::GitHub(_) => ["dispatch", "--event=event.json", "--event-name", "issue_comment"],
            Place::GitLab(_) => ["poll", "gitlab", "--project", REPO],
            Place::Jira(..) => ["poll", "jira", "--project", PROJECT],
        });
        if matches!(self.place(index), Place::Jira(..)) {
            // A poll waits twice this long for the turn of one that died.
            job.env("HARNESS_FORGE_TIMEOUT_SECONDS", "10");
        }
        let out = format!("runs/{machine}");
        job.args(["--config", "config", "--out", &out, "--command", &self.script(index)]);
        job
    }

    /// The event comes once more, or a poll comes after every lease has run out.
    pub(super) fn deliver_again(&self, index: usize) -> Command {
        let due = Regex::new(r#""due":"[^"]*""#).unwrap();
        let expired =
            |text: &str| due.replace_all(text, r#""due":"2020-01-01T00:00:00Z""#).into_owned();
        let (repo, file) = (self.forge().repo(), "harness-poll.json");
        match self.place(index) {
            Place::GitLab(_) if repo.branches().contains_key(LEDGER_BRANCH) => {
                let text = repo.git(&["show", &format!("{LEDGER_BRANCH}:{file}")]);
                repo.commit(LEDGER_BRANCH, "Expire", &[(file, &expired(&text))]);
            }
            Place::Jira(jira, _) => {
                let mut state = jira.state();
                let properties = &mut state.projects.get_mut(PROJECT).unwrap().1;
                properties.retain(|key, _| !key.starts_with("harness.turn."));
                for part in properties.values_mut() {
                    part["text"] = expired(part["text"].as_str().unwrap()).into();
                }
            }
            _ => {}
        }
        std::fs::remove_dir_all(self.world.path(&format!("runs/{RETRY}"))).ok();
        self.deliver(index, RETRY)
    }

    /// Gets a run as far as its result, and makes its directory the stage's. Nobody acts unless a
    /// job was red or a comment says that the run failed.
    pub(super) fn reach_result(&self, index: usize, red: bool) -> Result<(), String> {
        let is_polled = !matches!(self.place(index), Place::GitHub(_));
        if self.with_result().is_none() && (red || is_polled) {
            Output::of(self.deliver_again(index).env("GITHUB_RUN_ATTEMPT", "2"));
        }
        if self.with_result().is_none() && self.clear_failures(index) {
            self.give_command(index);
            Output::of(&mut self.deliver(index, REPEAT));
        }
        let dir = self.with_result().ok_or("the command was lost, and nobody was told")?;
        copy(&dir, &self.world.path(&format!("run-{index}")));
        Ok(())
    }

    fn with_result(&self) -> Option<PathBuf> {
        let below =
            |dir: PathBuf| dir.read_dir().into_iter().flatten().map(|it| it.unwrap().path());
        below(self.world.path("runs")).flat_map(below).find(|dir| {
            std::fs::read_to_string(dir.join("run.json"))
                .is_ok_and(|it| it.contains("\"finished\""))
        })
    }

    /// Whether there was a comment that reports a failure.
    fn clear_failures(&self, index: usize) -> bool {
        let cleared = match self.place(index) {
            Place::GitHub(item) | Place::GitLab(item) => {
                item.with(|it| it.comments.extract_if(.., |it| it.body.contains(FAILURE)).count())
            }
            Place::Jira(jira, key) => {
                let mut state = jira.state();
                let comments = &mut state.issue(key).comments;
                comments
                    .extract_if(.., |it| json!(it.properties).to_string().contains(FAILURE))
                    .count()
            }
        };
        cleared > 0
    }
}
