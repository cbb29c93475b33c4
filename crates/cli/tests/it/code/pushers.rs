//! Every way in which an agent's commits leave a run, for tests that hold them to one policy.

use harness_testkit::github::ItemHandle;
use harness_testkit::{Forge, Output, on_each_forge};
use serde_json::json;

use super::rig::{CHANGE, Rig, done};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Pusher {
    /// The code agent on an issue, and the fix agent on a pull request.
    Stock,
    /// An agent that is granted `open_pr` and `push`.
    Custom,
    /// A prompt that edits, and then `open_pr`.
    Flow,
    /// The same, with a picture for the pull request that it opens.
    Pictures,
    /// A prompt that edits, between host commands that share a checkout and push it.
    HostCommands,
    /// An agent whose post-script is handed the commits.
    PostScript,
}

use Pusher::*;

pub(crate) const PUSHERS: [Pusher; 6] = [Stock, Custom, Flow, Pictures, HostCommands, PostScript];

const DRAW: &str = r#"printf '\211PNG\r\n\032\n' >"$HARNESS_PICTURES_DIR/page.png""#;

impl Rig {
    /// Runs `script` as the agent on `item`, and asks for its commits to be published. The
    /// configuration is `config/` in the working directory, to which a test may add.
    pub(crate) fn push(&self, pusher: Pusher, item: &ItemHandle, script: &str) -> Output {
        let write = |path: &str, text: &str| _ = self.world.write(&format!("config/{path}"), text);
        write("agents/task.md", "Do the task.");
        let (on_pull, edit) =
            (item.get().pull.is_some(), json!({"prompt": "agents/task.md", "edits": true}));
        let flow = |steps| {
            write("flows.yml", &json!({"flows": {"work": {"run": steps}}}).to_string());
            ("work", json!({"verdict": "done", "reason": "It is mended."}))
        };
        let (name, result) = match pusher {
            Stock if on_pull => ("fix", crate::fix::answer()),
            Stock => ("code", done()),
            Custom => {
                write(
                    "harness/helper.yaml",
                    "agent: agents/task.md\npolicy: policies/write.yaml\ngrant: {open_pr: {}, push: {}}",
                );
                let open = json!({"kind": "open_pr", "title": "Mend it", "body": "Mended."});
                let effect = if on_pull { json!({"kind": "push"}) } else { open };
                ("helper", json!({"effects": [effect]}))
            }
            Flow => flow(json!([edit, {"open_pr": true}])),
            Pictures => flow(json!([edit, {"commands": DRAW}, {"open_pr": true}])),
            HostCommands => {
                let on_host = |line| json!({"commands": line, "host": true, "checkout": true});
                let first = if on_pull { "true" } else { "git switch -c notes" };
                flow(json!([on_host(first), edit, on_host("git push origin HEAD")]))
            }
            PostScript => {
                write("harness/own.yaml", "agent: agents/task.md\nrole: coder\npost_script: post");
                let handed = self.world.path("handed");
                write("post", &format!("git -C \"$REPO_DIR\" log --format=%s >{handed:?}"));
                ("own", json!({}))
            }
        };
        Output::of(self.command(name, &item.url(), script, &result).args(["--config", "config"]))
    }

    /// Whether a commit with this subject is on any branch, or was handed to the post-script.
    pub(crate) fn has_published(&self, subject: &str) -> bool {
        let pushed = self.repo.git(&["log", "--branches", "--format=%s"]);
        let handed = std::fs::read_to_string(self.world.path("handed")).unwrap_or_default();
        pushed.lines().chain(handed.lines()).any(|line| line == subject)
    }
}

/// The subject of `CHANGE`.
pub(crate) const SUBJECT: &str = "fix: stop the crash";

on_each_forge!(every_pusher_publishes_a_harmless_change);
fn every_pusher_publishes_a_harmless_change(forge: Forge) {
    for (pusher, on_pull) in PUSHERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let rig = Rig::on(forge);
        let item = if on_pull { rig.pull("feature", "release") } else { rig.issue.clone() };
        let output = rig.push(pusher, &item, CHANGE).ok();
        rig.assert_script_ran();
        assert!(rig.has_published(SUBJECT), "{pusher:?}, on a pull request: {on_pull}: {output:?}");
        let pictures = rig.agent_branches().iter().any(|it| it.starts_with("agent/pictures/"));
        assert_eq!(pictures, pusher == Pictures && !on_pull);
    }
}
