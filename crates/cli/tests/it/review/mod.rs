//! The review agent.

mod reading;
mod verdicts;

use harness_testkit::Output;
use harness_testkit::github::ItemHandle;
use serde_json::{Value, json};

use crate::stage::{AUTHOR, Stage, merged};

struct Scene {
    stage: Stage,
    pull: ItemHandle,
}

impl Scene {
    /// A pull request that changes line 20 of the 40 in `src/lib.rs`.
    fn new() -> Self {
        Self::by(AUTHOR, &[])
    }

    fn by(author: &str, more: &[(&str, &str)]) -> Self {
        let stage = Stage::new();
        let lines: String = (1..=40).map(|number| format!("line {number}\n")).collect();
        stage.repo.commit("main", "Start", &[("src/lib.rs", &lines)]);
        stage.issue();
        let changed = lines.replace("line 20", "rows[0]");
        let pull = stage.pull(author, &[&[("src/lib.rs", &*changed)], more].concat());
        Self { stage, pull }
    }

    fn result(&self, action: &str, findings: &[Value]) -> Value {
        let head = self.pull.pull().head_sha;
        let result = json!({"action": action, "pr_number": 99, "repo": "some/other", "head_sha": head, "body": "The reason."});
        if findings.is_empty() { result } else { merged(result, json!({"findings": findings})) }
    }

    fn submit(&self, result: &Value, flags: &[&str]) -> Output {
        self.stage.run("review", &self.pull.url(), result, flags)
    }

    fn review(&self, action: &str, findings: &[Value]) -> Output {
        self.submit(&self.result(action, findings), &[])
    }

    fn states(&self) -> Vec<&'static str> {
        self.pull.pull().reviews.iter().map(|review| review.state).collect()
    }

    fn push(&self, text: &str) {
        self.stage.repo.commit("topic", "More", &[("more.txt", text)]);
    }
}

fn finding(severity: &str, file: &str, line: u64) -> Value {
    json!({
        "severity": severity, "category": format!("kind-{line}"), "file": file, "line": line,
        "description": format!("Trouble at {line}."), "remediation": "Check first.",
    })
}

fn bug(severity: &str) -> Value {
    finding(severity, "src/lib.rs", 20)
}
