//! Runtimes that are other programs, as far as they can be tested without installing one.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::rig::{Rig, answer, holds};

#[test]
fn a_command_gets_its_prompt_and_can_check_its_result() {
    let rig = Rig::new("messages", []);
    let line = format!(
        "cat $HARNESS_PROMPT_FILE $HARNESS_TASK_FILE; cd $HARNESS_OUTPUT_DIR; echo
         echo '{{\"comment\": 1}}' > agent-result.json; harness check-result agent-result.json && exit 9
         echo '{}' > agent-result.json; harness check-result agent-result.json",
        answer()
    );
    rig.commit(&[("AGENTS.md", "Indent with tabs.")]);
    rig.run(&["--runtime", "command", "--command", &line]).ok();
    let said = json!(rig.transcript("text")).to_string();
    for wanted in [
        "You are the probe.",
        "Indent with tabs.",
        "It crashes",
        "$.comment: 1 is not of type",
        "is valid",
    ] {
        holds(&said, wanted);
    }
}

#[test]
fn a_missing_program_is_named_with_its_remedy() {
    let mut rig = Rig::new("messages", []);
    let git = ["/usr/bin/git", "/usr/local/bin/git"]
        .into_iter()
        .find(|git| std::fs::exists(git).unwrap());
    let bin = rig.world.path("bin");
    std::fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(git.unwrap(), bin.join("git")).unwrap();
    rig.world.set("PATH", bin);
    rig.run(&["--runtime", "claude"]).exits(2).says("npm install -g @anthropic-ai/claude-code");
    assert_eq!(rig.requests().len(), 0);
}

#[test]
fn a_program_that_fails_with_status_zero_fails_the_run_and_its_gaps_are_told() {
    let mut rig = Rig::new("messages", []);
    let failure = json!({"type": "message_end",
        "message": {"role": "assistant", "stopReason": "error", "errorMessage": "no such model"}});
    let end = json!({"type": "agent_settled"});
    let pi =
        rig.world.write("bin/pi", format!("#!/usr/bin/env sh\necho '{failure}'\necho '{end}'\n"));
    std::fs::set_permissions(&pi, PermissionsExt::from_mode(0o755)).unwrap();
    rig.world
        .set("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", pi.parent().unwrap().display()));
    rig.markdown("agents/checker.md", "name: checker\ndescription: Checks.", "You check.");
    rig.define(json!({"runtime": "pi", "sub_agents": ["agents/checker.md"]}));
    rig.run(&[]).exits(1).says("no such model").says("runtime pi runs no sub-agents");
}
