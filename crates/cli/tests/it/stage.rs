//! A fake forge, and a way to hand any agent's result to the binary.

use harness_testkit::github::state::Issue;
use harness_testkit::github::{Auth, GitHub, ItemHandle, RepoHandle};
use harness_testkit::{Forge, Output, World};
use serde_json::Value;

pub(crate) const AUTHOR: &str = "author";
/// How a review begins on GitLab, where it is a note.
pub(crate) const REVIEW_NOTE: &str = "<!-- harness:review-note v1 ";

pub(crate) struct Stage {
    pub world: World,
    pub github: GitHub,
    pub repo: RepoHandle,
}

impl Stage {
    pub(crate) fn new() -> Self {
        Self::on(Forge::GitHub)
    }

    pub(crate) fn on(forge: Forge) -> Self {
        let mut world = crate::world();
        let github = forge.start(&mut world, Auth::Personal);
        Self { repo: github.repo(), world, github }
    }

    pub(crate) fn issue(&self) -> ItemHandle {
        self.repo.open_issue(AUTHOR, "Export crashes", "Exporting an empty list panics.")
    }

    /// A pull request from the branch `topic`.
    pub(crate) fn pull(&self, author: &str, files: &[(&str, &str)]) -> ItemHandle {
        self.repo.commit("topic", "Work", files);
        self.repo.open_pull(author, "topic", "Guard the exporter", "Fixes #1")
    }

    pub(crate) fn configure(&self, files: &[(&str, &str)]) {
        let paths: Vec<_> = files.iter().map(|(path, _)| format!(".harness/{path}")).collect();
        let files: Vec<_> =
            paths.iter().zip(files).map(|(path, (_, text))| (&**path, *text)).collect();
        self.repo.commit("main", "Configure", &files);
    }

    pub(crate) fn run(&self, agent: &str, target: &str, result: &Value, flags: &[&str]) -> Output {
        self.world.write("result.json", result.to_string());
        self.world
            .run(&[&["run", agent, target, "--json", "--result", "result.json"], flags].concat())
    }

    /// Runs a shell line as the agent, which then hands in `result`. Returns what it printed.
    #[track_caller]
    pub(crate) fn inside(&self, agent: &str, target: &str, shell: &str, result: &Value) -> String {
        let line = format!("({shell}) 2>&1; {}", submit(result));
        let run = self.world.run(&["run", agent, target, "--json", "--command", &line]).ok().json();
        printed(&self.world, run["run_dir"].as_str().unwrap())
    }

    pub(crate) fn newest_issue(&self) -> Issue {
        self.repo.issues().into_iter().max_by_key(|issue| issue.number).unwrap()
    }
}

/// Prints the first message and every context file.
pub(crate) const SHOW_CONTEXT: &str =
    "cat \"$HARNESS_TASK_FILE\"; find \"$HARNESS_CONTEXT_DIR\" -type f -exec cat {} +";

/// A shell line that hands in `result`.
pub(crate) fn submit(result: &Value) -> String {
    format!("echo '{result}' > \"$HARNESS_OUTPUT_DIR/agent-result.json\"")
}

/// What the command that stood in for an agent printed.
pub(crate) fn printed(world: &World, run_dir: &str) -> String {
    let transcript = world.read(&format!("{run_dir}/transcript.jsonl"));
    let lines = transcript.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|line| Some(format!("{}\n", line["text"].as_str()?))).collect()
}

#[track_caller]
pub(crate) fn only_comment(item: &ItemHandle) -> String {
    let mut comments = item.comments();
    comments.retain(|comment| !comment.body.starts_with(REVIEW_NOTE));
    let [comment] = comments.try_into().unwrap();
    comment.body
}

pub(crate) fn merged(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

#[track_caller]
pub(crate) fn assert_holds(text: &str, present: &[&str], absent: &[&str]) {
    for part in present {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
    for part in absent {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}
