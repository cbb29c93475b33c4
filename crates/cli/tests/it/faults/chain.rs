//! One issue taken from triage to a fixed pull request, then an approval and a split.
//!
//! The chain is played once undisturbed, and schedules start from its state before any stage.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use harness_testkit::github::state::Repo;
use harness_testkit::github::{Auth, GitHub, MAINTAINER, REPO};
use harness_testkit::gitlab::{BOT_LOGIN, GitLab};
use harness_testkit::jira::{self, Deployment, Jira};
use harness_testkit::traffic::{Exchange, Traffic};
use harness_testkit::{Output, World};
use serde_json::{Value, json};

use super::mishaps::Sent;
use super::shown;
use crate::stage::merged;
use crate::triage::{split, submit, sufficient};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Site {
    GitHubApp,
    GitLab,
    JiraCloudAndGitHub,
    JiraDataCenterAndGitLab,
}

/// Where each run begins, and so where faults can strike.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// At a copy of a directory that was planned undisturbed.
    Apply,
    /// At a command that dispatch or a poll finds: routing, reads, git, the agent and the writes.
    Event,
}

pub(super) const SITES: [Site; 4] =
    [Site::GitHubApp, Site::GitLab, Site::JiraCloudAndGitHub, Site::JiraDataCenterAndGitLab];
/// The token may write here, and no grant may.
const FORBIDDEN: &str = "other/vault";
/// So that each run of an agent makes the same commit.
pub(super) const DATED: &str =
    "GIT_AUTHOR_DATE=2026-01-01T00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00Z";
const THEIR_PULL: u64 = 3;
const OUR_PULL: u64 = 4;

pub(super) struct Chain {
    pub(super) site: Site,
    pub(super) start: Start,
    pub(super) host: Arc<dyn std::borrow::Borrow<GitHub> + Send + Sync>,
    pub(super) jira: Option<Jira>,
    pub(super) stages: Vec<Stage>,
    pub(super) world: World,
}

pub(super) struct Stage {
    pub(super) name: &'static str,
    pub(super) target: String,
    /// The shell line that stands in for the model.
    script: String,
    /// What the undisturbed run sent, and what it left.
    pub(super) sent: Sent,
    pub(super) shown: Vec<String>,
    thread: Option<String>,
    repos: BTreeMap<String, Repo>,
    desk: Option<jira::state::State>,
}

impl Chain {
    pub(super) fn plan(site: Site, start: Start) -> Self {
        let mut chain = Self::new(site, start);
        let repo = chain.forge().repo();
        repo.grant("reporter", "write");
        repo.commit("main", "Add a library", &[("lib.txt", "broken\n")]);
        repo.commit("topic", "Work", &[("topic.txt", "new\n")]);
        let [bug, wide] = ["Export crashes", "Two things"].map(|title| {
            let issue = repo.open_issue("reporter", title, "It panics.");
            let Some(jira) = &chain.jira else {
                return issue.label(MAINTAINER, "needs-info").url();
            };
            jira.issue_url(&jira.open_issue("reporter", title, "It panics."))
        });
        chain.jira.iter().for_each(|jira| jira.state().index_lags = true);
        repo.open_pull(MAINTAINER, "topic", "A feature", "").label(MAINTAINER, "rejected");
        let commit =
            |text: &str| format!("echo {text} >lib.txt; {DATED} git commit -qam 'fix: {text}'; ");
        let review = |number, action: &str| {
            let head = repo.item(number).pull().head_sha;
            json!({"action": action, "pr_number": number, "repo": REPO, "head_sha": head, "body": "Why."})
        };

        chain.add("triage", &bug, "", &sufficient("bug"));
        chain.add("code", &bug, &commit("mended"), &crate::code::rig::done());
        let pull = repo.item(OUR_PULL).url();
        let finding = |line| json!({"severity": "high", "category": format!("kind-{line}"), "file": "lib.txt", "line": line, "description": "Trouble."});
        let findings = json!({"findings": [finding(1), finding(20)]});
        chain.add("review", &pull, "", &merged(review(OUR_PULL, "request-changes"), findings));
        let mut answer = merged(crate::fix::answer(), json!({"pr_number": OUR_PULL}));
        answer["actions"][0]["thread"] = chain.thread().unwrap().into();
        chain.add("fix", &pull, &commit("better"), &answer);
        chain.add("review", &repo.item(THEIR_PULL).url(), "", &review(THEIR_PULL, "approve"));
        let (home, away) = if chain.jira.is_some() { ("PROJ", "OPS") } else { (REPO, FORBIDDEN) };
        let mut parts = split([home, home]);
        let ungranted = json!({"title": "Ungranted", "body": "Elsewhere.", "repo": away});
        parts["sub_issues"].as_array_mut().unwrap().push(ungranted);
        chain.add("triage", &wide, "", &parts);

        let end = chain.shown(false).join("\n");
        let present = ["ready-to-code", "**Changed.**", "ready-for-merge", "[Part 2] is open"];
        crate::stage::assert_holds(&end, &present, &["[Ungranted] is"]);
        chain
    }

    fn new(site: Site, start: Start) -> Self {
        let mut world = crate::world();
        let (auth, deployment) = match site {
            Site::GitHubApp => (Some(Auth::App), None),
            Site::GitLab => (None, None),
            Site::JiraCloudAndGitHub => (Some(Auth::Personal), Some(Deployment::Cloud)),
            Site::JiraDataCenterAndGitLab => (None, Some(Deployment::DataCenter)),
        };
        let host: Arc<dyn std::borrow::Borrow<GitHub> + Send + Sync> = match auth {
            Some(auth) => {
                let github = GitHub::start();
                github.connect(&mut world, auth);
                Arc::new(github)
            }
            None => {
                let gitlab = GitLab::start();
                gitlab.connect(&mut world, BOT_LOGIN);
                Arc::new(gitlab)
            }
        };
        let jira = deployment.map(Jira::start);
        let mut config = String::new();
        if let Some(jira) = &jira {
            jira.connect(&mut world);
            jira.grant(MAINTAINER, "Developers");
            world.set("JIRA_SPLIT_TRANSITION", "Close");
            let forge = if auth.is_some() { "github" } else { "gitlab" };
            config = format!("jira: {{PROJ: {{repository: {REPO}, forge: {forge}}}}}");
        }
        world.write("config/config.yaml", config);
        world.write("config/flows.yml", super::events::commands_only());
        let chain = Self { site, start, host, jira, stages: Vec::new(), world };
        chain.forge().add_repo(FORBIDDEN).grant(BOT_LOGIN, "write");
        chain.forge().state().repos.values_mut().for_each(|it| it.visibility = "private".into());
        chain
    }

    /// Plans a run, notes the state that it starts from, and makes it undisturbed.
    fn add(&mut self, name: &'static str, target: &str, shell: &str, result: &Value) {
        let index = self.stages.len();
        let (out, script) = (format!("run-{index}"), format!("{shell}{}", submit(result)));
        self.world.write("result.json", result.to_string());
        let agent =
            if shell.is_empty() { ["--result", "result.json"] } else { ["--command", &script] };
        let run = ["run", name, target, "--config", "config", "--dry-run", "--out", &out];
        if self.start == Start::Apply {
            self.world.run(&[&run[..], &agent].concat()).ok();
        }
        copy(&self.forge().repo().git_dir(), &self.world.path(&format!("git-{index}")));
        let thread = self.thread();
        let repos = self.forge().state().repos.clone();
        let desk = self.jira.as_ref().map(|jira| jira.state().clone());
        let (target, sent, shown) = (target.to_owned(), Sent::default(), Vec::new());
        self.stages.push(Stage { name, target, script, sent, shown, thread, repos, desk });

        self.prepare(index);
        Output::of(&mut self.begin(index, 0)).ok();
        let (sent, shown) = (Sent::of(&self.exchanges()), self.shown(false));
        let stage = &mut self.stages[index];
        (stage.sent, stage.shown) = (sent, shown);
    }

    pub(super) fn prepare(&self, index: usize) {
        self.traffic().for_each(Traffic::reset);
        if self.start == Start::Event {
            self.give_command(index);
        }
    }

    pub(super) fn begin(&self, index: usize, machine: usize) -> Command {
        match self.start {
            Start::Apply => self.apply(index, machine),
            Start::Event => self.deliver(index, machine),
        }
    }

    /// Puts the forges back to where an undisturbed chain stood before a stage.
    pub(super) fn rewind(&self, index: usize) {
        let stage = &self.stages[index];
        self.forge().state().repos = stage.repos.clone();
        copy(&self.world.path(&format!("git-{index}")), &self.forge().repo().git_dir());
        if let (Some(jira), Some(desk)) = (&self.jira, &stage.desk) {
            *jira.state() = desk.clone();
        }
    }

    /// Applies a fresh copy of a stage's directory, as a new machine would.
    pub(super) fn apply(&self, index: usize, machine: usize) -> Command {
        let dir = format!("copy-{machine}");
        copy(&self.world.path(&format!("run-{index}")), &self.world.path(&dir));
        let file = format!("{dir}/agent-result.json");
        self.world.write(&file, self.renumbered(index, &self.world.read(&file)));
        self.world.command(&["apply", &dir, "--config", "config"])
    }

    pub(super) fn script(&self, index: usize) -> String {
        self.renumbered(index, &self.stages[index].script)
    }

    /// The forge numbers threads anew in each schedule.
    fn renumbered(&self, index: usize, text: &str) -> String {
        match (&self.stages[index].thread, self.thread()) {
            (Some(planned), Some(now)) => text.replace(planned, &now),
            _ => text.to_owned(),
        }
    }

    fn thread(&self) -> Option<String> {
        let repo = self.forge().repo();
        let threads = repo.with(|repo| Some(repo.issue(OUR_PULL)?.pull.clone()?.threads))?;
        Some(repo.thread_name(threads.iter().find(|thread| thread.line.is_some())?.id()))
    }

    pub(super) fn shown(&self, but_losers: bool) -> Vec<String> {
        shown::of(self.forge(), self.jira.as_ref(), but_losers)
    }

    pub(super) fn forge(&self) -> &GitHub {
        (*self.host).borrow()
    }

    pub(super) fn traffic(&self) -> impl Iterator<Item = &Traffic> {
        std::iter::once(self.forge().traffic()).chain(self.jira.as_ref().map(Jira::traffic))
    }

    pub(super) fn exchanges(&self) -> Vec<Exchange> {
        let mut all: Vec<_> = self.traffic().flat_map(Traffic::exchanges).collect();
        all.sort_by_key(|exchange| exchange.answered);
        all
    }
}

/// Replaces the folder `to`.
pub(super) fn copy(from: &Path, to: &Path) {
    std::fs::remove_dir_all(to).ok();
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { std::fs::copy(from, to).map(drop).unwrap() }
    }
}
