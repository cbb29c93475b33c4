//! The agents and their events on the fake Jira, as Cloud and as Data Center.

mod agents;
mod code;
mod once;
mod polls;
mod triage;

use harness_testkit::github::{Auth, GitHub, REPO, RepoHandle};
use harness_testkit::jira::{DEPLOYMENTS, Deployment, Jira};
use harness_testkit::{Output, World};
use serde_json::{Value, json};

use crate::stage::{assert_holds, merged};
use crate::triage::{insufficient, labelling, split, submit, sufficient, verdict};

const ISSUE: &str = "PROJ-1";
const NOTHING: [&str; 0] = [];

/// A project with one issue, by someone who has no role.
struct Desk {
    world: World,
    jira: Jira,
}

impl Desk {
    fn new(deployment: Deployment) -> Self {
        let (mut world, jira) = (crate::world(), Jira::start(deployment));
        jira.connect(&mut world);
        world.set("JIRA_DUPLICATE_TRANSITION", "Resolve").set("JIRA_SPLIT_TRANSITION", "Close");
        world.write("config/config.yaml", "");
        jira.open_issue("reporter", "Export crashes", "Exporting an empty list panics.");
        Self { world, jira }
    }

    fn each() -> impl Iterator<Item = Self> {
        DEPLOYMENTS.into_iter().map(Self::new)
    }

    /// Gives the project a private repository on GitHub.
    fn with_code(&mut self) -> GitHub {
        let github = GitHub::start();
        github.connect(&mut self.world, Auth::Personal);
        self.keep_code(&github.repo(), "github");
        github
    }

    fn keep_code(&self, repo: &RepoHandle, forge: &str) {
        repo.with(|repo| repo.visibility = "private".into());
        self.configure(&format!("jira: {{PROJ: {{repository: {REPO}, forge: {forge}}}}}\n"));
    }

    fn configure(&self, more: &str) {
        self.world.write("config/config.yaml", self.world.read("config/config.yaml") + more);
    }

    fn harness(&self, args: &[&str]) -> Output {
        self.world.run(&[args, &["--json", "--config", "config"]].concat())
    }

    fn run(&self, agent: &str, target: &str, result: &Value, flags: &[&str]) -> Output {
        self.world.write("result.json", result.to_string());
        let url = self.jira.issue_url(target);
        self.harness(&[&["run", agent, &url, "--result", "result.json"], flags].concat())
    }

    fn triage(&self, result: &Value) -> Output {
        self.run("triage", ISSUE, result, &[])
    }

    fn label(&self, key: &str, actor: &str, label: &str) {
        self.jira.edit(key, actor, &json!({"update": {"labels": [{"add": label}]}}));
    }

    fn labels(&self) -> Vec<String> {
        self.jira.issue(ISSUE).labels
    }

    /// As a reader sees it, without wiki markup's escapes.
    #[track_caller]
    fn only_comment(&self) -> String {
        let [comment] = self.jira.bot_comments(ISSUE).try_into().unwrap();
        comment.replace('\\', "")
    }
}

/// A shell line that commits a fix and hands in the code agent's result.
pub(crate) fn fixing() -> String {
    let result = json!({"target_branch": "main", "pr_body": "The cause was a typo."});
    format!(
        "date +%N >>fix.txt; git add fix.txt; git commit -qm 'fix: stop the crash'; {}",
        submit(&result)
    )
}
