//! A repository on a fake forge with issue 42, and ways to run an agent on it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use harness_testkit::github::state::Issue;
use harness_testkit::github::{Auth, GitHub, ItemHandle, MAINTAINER, RepoHandle};
use harness_testkit::{Forge, Output, World, git};
use serde_json::{Value, json};

/// The branch that the code agent starts on.
pub(crate) const BRANCH: &str = "agent/42-widgets-crash";
pub(crate) const CHANGE: &str = "put lib.txt fixed 'fix: stop the crash'";

/// `put PATH CONTENT MESSAGE` commits a file. `again` is false in the first round alone, and `told`
/// says whether the agent's message holds a text.
const PRELUDE: &str = r#"set -eu
put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "$2" >"$1"; git add -f "$1"; git commit -qm "$3"; }
told() { grep -qF -- "$1" "$HARNESS_TASK_FILE"; }
again() { told '## Your work so far'; }
"#;

/// Printed once a script has run to its end.
const ENDED: &str = "The script has ended.";

pub(crate) struct Rig {
    pub(crate) world: World,
    pub(crate) github: GitHub,
    pub(crate) repo: RepoHandle,
    pub(crate) issue: ItemHandle,
    runs: AtomicUsize,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::on(Forge::GitHub)
    }

    pub(crate) fn on(forge: Forge) -> Self {
        let mut world = crate::world();
        let github = forge.start(&mut world, Auth::Personal);
        let repo = github.repo();
        repo.commit("main", "Add a library", &[("lib.txt", "broken\n")]);
        for _ in 1..42 {
            repo.open_issue("reporter", "Another", "");
        }
        let issue = repo.open_issue("reporter", "Widgets crash", "They do.");
        Self { world, github, repo, issue, runs: AtomicUsize::new(0) }
    }

    /// Overrides part of a stock agent, on the default branch.
    pub(crate) fn configure(&self, agent: &str, yaml: &str) {
        self.repo.commit("main", "Configure", &[(&format!(".harness/harness/{agent}.yaml"), yaml)]);
    }

    /// The agent runs `script`, which must succeed, and then gives `result`.
    pub(crate) fn command(&self, agent: &str, url: &str, script: &str, result: &Value) -> Command {
        let out = format!("../run-{}", self.runs.fetch_add(1, Ordering::Relaxed) + 1);
        let script = format!(
            "{PRELUDE}{script}\necho '{ENDED}'\ncat >\"$HARNESS_OUTPUT_DIR/agent-result.json\" <<'END'\n{result}\nEND"
        );
        let mut command =
            self.world.command(&["run", agent, "--json", "--out", &out, "--command", &script]);
        command.args((!url.is_empty()).then_some(url));
        command
    }

    pub(crate) fn code(&self, script: &str) -> Output {
        self.code_with(script, &done(), &[])
    }

    pub(crate) fn code_with(&self, script: &str, result: &Value, args: &[&str]) -> Output {
        Output::of(self.command("code", &self.issue.url(), script, result).args(args))
    }

    /// Stops before the first write, so that the forge can change before `apply`.
    pub(crate) fn plan(&self, script: &str) -> PathBuf {
        self.code_with(script, &done(), &["--dry-run"]).ok();
        self.last_run()
    }

    pub(crate) fn apply(&self, run: &std::path::Path) -> Output {
        self.world.run(&["apply", "--json", run.to_str().unwrap()])
    }

    pub(crate) fn last_run(&self) -> PathBuf {
        self.world.root().join(format!("run-{}", self.runs.load(Ordering::Relaxed)))
    }

    /// Asserts that the last run's script reached its end. Without this, "nothing happened" is
    /// also true of a sandbox that never started.
    #[track_caller]
    pub(crate) fn assert_script_ran(&self) {
        let mut grep = Command::new("grep");
        let printed = format!(r#""text":"{ENDED}""#);
        grep.args(["-rqF", "--include=transcript.jsonl", &printed]).arg(self.last_run());
        assert!(grep.status().unwrap().success(), "the agent's script did not run to its end");
    }

    /// A maintainer's open pull request with one commit. A missing branch starts from `main`.
    pub(crate) fn pull(&self, head: &str, base: &str) -> ItemHandle {
        if !self.repo.branches().contains_key(base) {
            self.repo.git(&["branch", base, "main"]);
        }
        self.repo.commit(head, "Add a feature", &[("feature.txt", head)]);
        let pull = self.repo.open_pull(MAINTAINER, head, "A feature", "");
        let tip = self.repo.branches().remove(base).unwrap();
        pull.with_pull(|pull| (pull.base, pull.base_sha) = (base.to_owned(), tip));
        pull
    }

    /// The same into `main`, from a branch of the maintainer's fork.
    pub(crate) fn fork_pull(&self, head: &str) -> ItemHandle {
        self.repo.commit(head, "Add a feature", &[("feature.txt", head)]);
        self.repo.open_fork_pull(MAINTAINER, head, "A feature", "")
    }

    /// GitLab has this rule only for a whole project.
    pub(crate) fn require_signatures(&self, branch: &str) {
        self.repo.with(|repo| match repo.gitlab {
            Some(_) => repo.requires_signatures = true,
            None => _ = repo.signed_branches.insert(branch.to_owned()),
        });
    }

    #[track_caller]
    pub(crate) fn only_pull(&self) -> Issue {
        let mut pulls = self.repo.pulls();
        assert_eq!(pulls.len(), 1, "{pulls:#?}");
        pulls.remove(0)
    }

    pub(crate) fn agent_branches(&self) -> Vec<String> {
        self.repo.branches().into_keys().filter(|name| name.starts_with("agent/")).collect()
    }

    /// The subjects of a branch's own commits, oldest first.
    pub(crate) fn subjects(&self, branch: &str) -> Vec<String> {
        let log = self.repo.git(&["log", "--reverse", "--format=%s", &format!("main..{branch}")]);
        log.lines().map(str::to_owned).collect()
    }

    /// The paths that any of a branch's own commits touches.
    pub(crate) fn touched(&self, branch: &str) -> Vec<String> {
        let log = self.repo.git(&["log", "--name-only", "--format=", &format!("main..{branch}")]);
        let paths: std::collections::BTreeSet<&str> = log.lines().collect();
        paths.into_iter().map(str::to_owned).collect()
    }

    /// A clone in the binary's working directory.
    pub(crate) fn check_out(&self) -> PathBuf {
        let dir = self.world.path("");
        self.repo.clone_to(&dir);
        dir
    }

    /// Adds a commit to a branch under an agent's name.
    pub(crate) fn bot_commit(&self, author: &str, branch: &str, file: &str) {
        let dir = tempfile::tempdir_in(self.world.root()).unwrap();
        self.repo.clone_to(dir.path());
        if self.repo.branches().contains_key(branch) {
            git::git(dir.path(), &["switch", "--quiet", branch]);
        }
        git::write(&dir.path().join(file), "earlier\n");
        git::git(dir.path(), &["add", file]);
        git::git(
            dir.path(),
            &["-c", &format!("user.name={author}"), "commit", "-qm", "Earlier work"],
        );
        self.repo.push(dir.path(), branch);
    }

    /// Asserts that the code agent failed in this way, pushed nothing and said so once. Gives the comment.
    #[track_caller]
    pub(crate) fn blocked(&self, script: &str, category: &str) -> String {
        let (branches, comments) = (self.repo.branches(), self.issue.comments().len());
        self.code(script).exits(1).says(category);
        assert_eq!(self.repo.branches(), branches);
        // A report that would only repeat the last one is not posted again.
        assert!(self.issue.comments().len() <= comments + 1);
        let comment = last_comment(&self.issue);
        assert!(
            comment.contains(&format!("`{category}`")) && comment.contains("`/fs-code`"),
            "{comment}"
        );
        comment
    }
}

pub(crate) fn done() -> Value {
    json!({"target_branch": "main", "pr_body": "The cause was a typo."})
}

pub(crate) fn last_comment(item: &ItemHandle) -> String {
    item.comments().pop().expect("a comment").body
}

/// Has the shape of a GitHub token.
pub(crate) fn token() -> String {
    ["gh", "p_", "x7Kq2Zr9Lm4Tb8Vw1Nc6Hd3Fs5Gj0PyAeUo1"].concat()
}

/// A shell word for the same, in which no scanner sees it.
pub(crate) fn token_in_shell() -> String {
    token().replacen('_', "''_", 1)
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    crate::stage::assert_holds(text, parts, &[]);
}

/// The files below `dir` that hold `text`.
pub(crate) fn files_holding(dir: &std::path::Path, text: &str) -> Vec<String> {
    let found =
        Command::new("grep").args(["-rlF", "--", text, "."]).current_dir(dir).output().unwrap();
    String::from_utf8_lossy(&found.stdout).lines().map(str::to_owned).collect()
}
