//! A replay ends where its recording does, whatever the tools do this time.

use harness_testkit::models::Turn;
use serde_json::json;

use super::rig::{Rig, WIRES, answer, holds};

/// Records `turns` where `test -e flag` passes, and replays them where it fails.
fn replay_with_failures(wire: &str, turns: Vec<Turn>) {
    let rig = Rig::new(wire, turns);
    let recorded = rig.commit(&[("flag", "")]).run(&["--record", "run.jsonl"]).ok().json();
    let again = Rig::new(wire, []);
    let replayed = again.run(&["--replay", rig.world.path("run.jsonl").to_str().unwrap()]);
    assert_eq!(replayed.ok().json()["usage"], recorded["usage"]);
    holds(&again.outputs()[0], "exit status 1");
}

#[test]
fn a_command_that_fails_only_in_the_replay_does_not_change_its_course() {
    for wire in WIRES {
        let test = || Turn::bash("test -e flag");
        let mut turns: Vec<Turn> = (0..6).map(|_| test()).collect();
        turns.push(test().and_call("submit_result", answer()));
        replay_with_failures(wire, turns);
    }
}

#[test]
fn a_replay_summarises_where_its_recording_did() {
    let rig = Rig::new("messages", [Turn::bash("true").usage(300_000, 20)]);
    rig.model_has(json!({"compact_at": 900_000})).run(&["--record", "run.jsonl"]).ok();
    // A recording without the field was made by a loop that summarised only a full context.
    let recording = rig.world.read("run.jsonl");
    holds(&recording, r#""compact_at":900000,"#);
    let again = Rig::new("messages", []);
    again.world.write("run.jsonl", recording.replace(r#""compact_at":900000,"#, ""));
    assert_eq!(again.run(&["--replay", "run.jsonl"]).ok().json()["usage"]["turns"], 2);
}
