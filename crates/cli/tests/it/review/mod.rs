//! The review agent.

mod reading;
mod verdicts;

use harness_testkit::git::{commit, git};
use harness_testkit::github::ItemHandle;
use harness_testkit::{Forge, Output};
use serde_json::{Value, json};

use crate::stage::{AUTHOR, REVIEW_NOTE, Stage, merged};

struct Scene {
    stage: Stage,
    pull: ItemHandle,
}

impl Scene {
    /// A pull request that changes line 20 of the 40 in `src/lib.rs`.
    fn on(forge: Forge) -> Self {
        Self::by(forge, AUTHOR, &[])
    }

    fn by(forge: Forge, author: &str, more: &[(&str, &str)]) -> Self {
        let stage = Stage::on(forge);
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
        let noted = self.pull.comments().into_iter().filter_map(|note| {
            Some(match note.body.strip_prefix(REVIEW_NOTE)?.split(' ').collect::<Vec<_>>()[..] {
                [_, _, "dismissed", ..] => "DISMISSED",
                ["approve", ..] => "APPROVED",
                ["changes-requested", ..] => "CHANGES_REQUESTED",
                _ => "COMMENTED",
            })
        });
        self.pull.pull().reviews.iter().map(|review| review.state).chain(noted).collect()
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

#[test]
fn the_local_forge_takes_a_review_too() {
    let world = crate::world();
    let checkout = world.path("checkout");
    commit(&checkout, "Start", &[("src/lib.rs", "one\n")]);
    git(&checkout, &["switch", "--quiet", "--create", "topic"]);
    let head = commit(&checkout, "Work", &[("src/lib.rs", "one\nrows[0]\n")]);
    git(&checkout, &["switch", "--quiet", "main"]);
    world.write("forge/acme/widgets/pulls/1.md", "---\nhead: topic\n---\n# Work\n");
    git(&checkout, &["clone", "--quiet", "--bare", ".", "../forge/acme/widgets/repo.git"]);
    let findings = [finding("high", "src/lib.rs", 2)];
    let result = json!({"action": "request-changes", "pr_number": 1, "repo": "acme/widgets", "head_sha": head, "body": "No.", "findings": findings});
    world.write("result.json", result.to_string());
    let target = ["local:acme/widgets/-/pulls/1", "--local-forge", "forge"];
    world.run(&[&["run", "review", "--result", "result.json"], &target[..]].concat()).ok();
    let posts = std::fs::read_dir(world.path("forge/acme/widgets/pulls/1")).unwrap();
    let posts = posts.map(|post| std::fs::read_to_string(post.unwrap().path()).unwrap());
    assert_eq!(posts.filter(|post| post.contains("Trouble at 2.")).count(), 2);
}
