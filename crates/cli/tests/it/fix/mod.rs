//! The fix agent. A shell script stands in for the model.

mod pushing;
mod rounds;
mod starting;

use harness_testkit::github::{ItemHandle, MAINTAINER};
use harness_testkit::{Forge, Output};
use serde_json::{Value, json};

use crate::code::rig::{Rig, last_comment};

const FIX: &str = "put lib.txt better 'Handle the empty case'";

/// A person's pull request from the branch `feature`.
struct Reviewed {
    rig: Rig,
    pull: ItemHandle,
}

impl Reviewed {
    fn on(forge: Forge) -> Self {
        let rig = Rig::on(forge);
        rig.repo.commit(
            "feature",
            "Add a feature\n\nSigned-off-by: M <m@example.com>",
            &[("feature.txt", "new\n")],
        );
        let pull = rig.repo.open_pull(MAINTAINER, "feature", "A feature", "Closes #42");
        Self { rig, pull }
    }

    fn fix(&self, script: &str) -> Output {
        self.fix_with(script, &answer(), &[])
    }

    fn fix_with(&self, script: &str, result: &Value, args: &[&str]) -> Output {
        Output::of(self.rig.command("fix", &self.pull.url(), script, result).args(args))
    }

    /// Asserts a failure of this kind, with nothing pushed.
    #[track_caller]
    fn blocked(&self, run: impl FnOnce() -> Output, category: &str) {
        let branches = self.rig.repo.branches();
        run().exits(1);
        assert_eq!(self.rig.repo.branches(), branches);
        let comment = last_comment(&self.pull);
        assert!(
            comment.contains(&format!("`{category}`")) && comment.contains("`/fs-fix`"),
            "{comment}"
        );
    }
}

pub(crate) fn answer() -> Value {
    json!({
        "pr_number": 1, "trigger_source": "human", "summary": "Handled it.", "tests_passed": true, "files_changed": ["lib.txt"],
        "actions": [{"type": "fix", "finding": "Empty input", "path": "lib.txt", "description": "Added a guard."}],
    })
}
