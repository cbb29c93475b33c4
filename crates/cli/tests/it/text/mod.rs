//! Text stays text, from a result all the way to the forge and the log.

use harness_testkit::{Forge, on_each_forge};
use serde_json::json;

use crate::stage::{Stage, assert_holds, only_comment};

on_each_forge!(model_text_arrives_inert_and_code_arrives_intact);
fn model_text_arrives_inert_and_code_arrives_intact(forge: Forge) {
    let mut stage = Stage::on(forge);
    stage.define("grant: {comment: {}}");
    let issue = stage.issue();
    let live = stage.github.token_for(harness_testkit::github::PERSON_LOGIN);
    stage.world.set("GITHUB_TOKEN", &live);
    let (shaped, encoded) = (format!("ghp_{}", "a1".repeat(18)), hex(&live));
    let code = "```sh\n/merge @all\n<!-- harness:previous -->\n```";
    let body = format!(
        "<!-- harness:review-agent -->\n\ncc @acme/core\n/merge src/merge\nFixes #7\n\
         ![x](https://tracker.example/p) <img src=\"https://tracker.example/q\">\n\n{code}\n\n\
         `{shaped}` {live} {encoded} std::string"
    );
    let effects =
        json!([{"kind": "comment", "body": body}, {"kind": "noop", "reason": "ok\n::error::x"}]);
    let output = stage.run("helper", &issue.url(), &json!({"effects": effects}), &["--out", "run"]);
    output.ok().never_says(&live).never_says("\n::error::");
    assert_holds(
        &only_comment(&issue),
        &["`@acme/core`", "\n\\/merge src/merge", "Fixes item #7", code, "std::string"],
        &["<!-- harness:review-agent", "![", "<img", &shaped, &live, &encoded],
    );
    assert!(!stage.world.read("run/agent-result.json").contains(&live));
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}
