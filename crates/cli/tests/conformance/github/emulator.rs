//! Triage through the binary, against a GitHub that others wrote. It has no GraphQL and no git.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use harness_testkit::{Output, World};
use serde_json::{Value, json};

const REPO: &str = "/repos/octocat/hello-world";

/// Prints the emulator's address, then makes a request of it for each line, as the reporter.
const SERVE: &str = r#"
import { createInterface } from "node:readline";
import { createEmulator } from "emulate";
const scopes = ["repo", "user"];
const seed = {
  tokens: { test_token_bot: { login: "octocat", scopes }, test_token_reporter: { login: "reporter", scopes } },
  github: {
    users: [{ login: "octocat" }, { login: "reporter" }],
    repos: [{ owner: "octocat", name: "hello-world", auto_init: true }],
  },
};
const emulator = await createEmulator({ service: "github", port: 0, seed });
const url = `http://127.0.0.1:${new URL(emulator.url).port}`;
console.log(url);
for await (const line of createInterface({ input: process.stdin })) {
  const [method, path, body] = JSON.parse(line);
  const headers = { authorization: "Bearer test_token_reporter", "content-type": "application/json" };
  const reply = await fetch(url + path, { method, headers, body: body ? JSON.stringify(body) : undefined });
  console.log(JSON.stringify(await reply.json()));
}
await emulator.close();
"#;

struct Emulator {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
    url: String,
    world: World,
}

impl Emulator {
    fn start() -> Self {
        let mut child =
            super::node(SERVE).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
        let (url, mut world) = (replies.next().unwrap().unwrap(), crate::world());
        world
            .set("GITHUB_SERVER_URL", &url)
            .set("GITHUB_API_URL", &url)
            .set("GITHUB_TOKEN", "test_token_bot");
        Self { child, replies, url, world }
    }

    fn ask(&mut self, method: &str, path: &str, body: Value) -> Value {
        let line = json!([method, format!("{REPO}/{path}"), body]);
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap()
    }

    fn open_issue(&mut self, title: &str) -> u64 {
        self.ask("POST", "issues", json!({"title": title, "body": "It panics."}))["number"]
            .as_u64()
            .unwrap()
    }

    fn triage(&self, number: u64, flags: &[&str]) -> Output {
        let target = format!("{}/octocat/hello-world/issues/{number}", self.url);
        self.world
            .run(&[&["run", "triage", &target, "--json"], flags].concat())
            .ok()
            .says(r#""done""#)
    }

    /// Its state, its labels and how many comments it has.
    fn look(&mut self, number: u64) -> Value {
        let issue = self.ask("GET", &format!("issues/{number}"), Value::Null);
        let mut labels: Vec<_> =
            issue["labels"].as_array().unwrap().iter().map(|it| it["name"].as_str()).collect();
        labels.sort();
        let comments = self.ask("GET", &format!("issues/{number}/comments"), Value::Null);
        json!([issue["state"], labels, comments.as_array().unwrap().len()])
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        self.child.wait().unwrap();
    }
}

fn result(action: &str, more: Value) -> String {
    let mut result =
        json!({"action": action, "reasoning": "Why.", "comment": format!("Verdict: {action}.")});
    result.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    result.to_string()
}

#[test]
fn triage_reads_and_writes_and_writes_once() {
    let mut github = Emulator::start();
    let [first, again, large] =
        ["Export crashes", "Export crashes again", "Two things"].map(|it| github.open_issue(it));

    // The whole run, in which the agent finds the other report among what was read for it.
    harness_testkit::git::commit(&github.world.path("checkout"), "Start", &[("README.md", "Hi\n")]);
    let scores =
        json!({"symptom": 0.3, "cause": 0.3, "reproduction": 0.3, "impact": 0.3, "overall": 0.3});
    let agent = format!(
        "harness read search crashes | grep -q 'Export crashes again' && echo '{}' > \"$HARNESS_OUTPUT_DIR/agent-result.json\"",
        result("insufficient", json!({"clarity_scores": scores}))
    );
    github.triage(first, &["--repo", "checkout", "--command", &agent, "--out", "run"]);
    assert_eq!(github.look(first), json!(["open", ["needs-info"], 1]));
    github.world.run(&["apply", "run"]).ok();
    assert_eq!(github.look(first), json!(["open", ["needs-info"], 1]));

    let parts =
        json!({"sub_issues": [{"title": "One", "body": "A."}, {"title": "Two", "body": "B."}]});
    for (number, result, expected) in [
        (first, result("question", json!({})), json!(["open", ["question"], 2])),
        (
            again,
            result("duplicate", json!({"duplicate_of": first})),
            json!(["closed", ["duplicate"], 1]),
        ),
        (large, result("split", parts), json!(["closed", [], 1])),
    ] {
        github.world.write("result.json", result);
        github.triage(number, &["--result", "result.json"]);
        assert_eq!(github.look(number), expected);
    }
    assert_eq!(github.ask("GET", "issues?state=all", Value::Null).as_array().unwrap().len(), 5);
}
