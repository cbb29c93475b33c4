//! The built-in loop's dealings with the model.

use harness_testkit::models::Turn;
use serde_json::{Value, json};

use super::rig::{Rig, WIRES, answer, holds};

/// A request's turns, without the cache marks, which move.
fn history(body: &Value) -> Vec<String> {
    let turns = body.get("messages").unwrap_or(&body["input"]).as_array().unwrap();
    let unmarked =
        |turn: &Value| turn.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    turns.iter().map(unmarked).collect()
}

#[test]
fn every_wire_carries_calls_and_effort_and_never_edits_a_turn() {
    let efforts = ["/output_config/effort", "/reasoning_effort", "/reasoning/effort"];
    for (wire, effort) in WIRES.into_iter().zip(efforts) {
        let both = Turn::bash("echo naïve").and_call("read", json!({"path": "README.md"}));
        let rig = Rig::new(wire, [both.thinking("Let me look."), Turn::bash("exit 3")]);
        let report = rig.define(json!({"effort": "high"})).run(&[]).ok().json();
        assert_eq!((&report["status"], &report["usage"]["turns"]), (&json!("done"), &json!(3)));
        assert_eq!(
            rig.outputs(),
            ["naïve\n", "1\tA project.\n", "!\n[exit status 3]", "Accepted."]
        );
        let bodies = rig.model.bodies();
        assert_eq!(bodies[0].pointer(effort).unwrap(), "high", "{wire}");
        for pair in bodies.windows(2) {
            assert!(history(&pair[1]).starts_with(&history(&pair[0])), "{wire}");
            assert_eq!(pair[0]["tools"], pair[1]["tools"]);
        }
        holds(&rig.requests()[1], "naïve\\n");
    }
}

#[test]
fn thinking_goes_back_signed_and_the_prefix_is_cached() {
    let rig = Rig::new("messages", [Turn::bash("true").thinking("Let me look.")]);
    rig.run(&[]).ok();
    let second = &rig.model.bodies()[1];
    assert_eq!(second["messages"][1]["content"][0]["thinking"], "Let me look.");
    for block in ["/system/0", "/messages/0/content/0", "/messages/2/content/0"] {
        assert_eq!(second.pointer(block).unwrap()["cache_control"]["type"], "ephemeral");
    }
    assert_eq!(rig.transcript("thinking")[0]["text"], "Let me look.");
}

#[test]
fn an_older_model_gets_a_thinking_budget_in_place_of_an_effort() {
    let rig = Rig::new("messages", []);
    rig.define(json!({"effort": "high"})).run(&["--model", "anthropic/claude-haiku-4-5"]).ok();
    assert_eq!(rig.model.bodies()[0]["thinking"]["type"], "enabled");
}

#[test]
fn an_effort_that_a_model_lacks_is_lowered() {
    for (model, sent) in [("claude-sonnet-4-6", "high"), ("claude-sonnet-5-6", "xhigh")] {
        let rig = Rig::new("messages", []);
        rig.define(json!({"effort": "xhigh"})).run(&["--model", model]).ok();
        assert_eq!(rig.model.bodies()[0]["output_config"]["effort"], sent);
    }
}

#[test]
fn overload_and_cut_streams_are_retried_and_their_calls_never_run() {
    for wire in WIRES {
        let append = || Turn::bash("echo once >> $TMPDIR/log; cat $TMPDIR/log");
        let faults = [append().cut(), append().failing_in_stream(), Turn::error(529, "Overloaded")];
        let rig = Rig::new(wire, faults.into_iter().chain([append()]));
        rig.run(&[]).ok();
        assert_eq!(rig.outputs(), ["once\n", "Accepted."], "{wire}");
        let bodies = rig.model.bodies();
        assert_eq!(history(&bodies[0]), history(&bodies[3]));
    }
}

#[test]
fn a_refused_request_is_not_repeated() {
    let rig =
        Rig::with("messages", |_| Turn::error(400, "this organisation may not use the model"));
    rig.run(&[]).exits(1).says("this organisation may not use the model");
    assert_eq!(rig.requests().len(), 1);
}

#[test]
fn an_invalid_result_is_answered_at_once() {
    let mut wrong = answer();
    wrong["mood"] = "fine".into();
    let rig = Rig::new("chat", [Turn::result(wrong)]);
    rig.run(&[]).ok();
    holds(&rig.requests()[1], "$: unknown key mood; the permitted keys are action,");
    assert_eq!(rig.requests().len(), 2);
}

#[test]
fn a_result_in_the_file_counts() {
    let write = format!("echo '{}' > $HARNESS_OUTPUT_DIR/agent-result.json", answer());
    let rig = Rig::new("messages", [Turn::bash(&write), Turn::say("Written.")]);
    assert_eq!(rig.run(&[]).ok().json()["usage"]["turns"], 2);
}

#[test]
fn a_reply_that_is_empty_or_stops_short_is_followed_up() {
    for wire in WIRES {
        let rig = Rig::new(wire, [Turn::say("First I").truncated(), Turn::default()]);
        rig.run(&[]).ok();
        holds(&rig.requests()[1], "stopped short");
        holds(&rig.requests()[2], "call submit_result");
    }
}

#[test]
fn a_filling_context_is_summarised_into_a_new_conversation() {
    for wire in WIRES {
        let full = if wire == "messages" { 900_000 } else { 200_000 };
        let rig = Rig::new(
            wire,
            [Turn::bash("echo clue-$((6*7))").usage(full, 20), Turn::say("My notes.")],
        );
        rig.run(&[]).ok();
        let requests = rig.requests();
        holds(&requests[1], "clue-42");
        assert_eq!(rig.model.bodies()[1].get("tools"), None);
        holds(&requests[2], "My notes.");
        assert!(!requests[2].contains("clue"), "{wire}");
    }
}

#[test]
fn a_context_that_overflows_is_summarised_too() {
    let overflow = Turn::error(400, "prompt is too long: 1000100 tokens > 1000000 maximum");
    let rig = Rig::new("messages", [Turn::bash("true"), overflow, Turn::say("My notes.")]);
    rig.run(&[]).ok();
    holds(&rig.requests()[3], "My notes.");
}

#[test]
fn the_agent_is_warned_in_time_to_hand_in() {
    let rig = Rig::with("messages", |body| match body.to_string().contains("very next turn") {
        true => Turn::result(answer()),
        false => Turn::bash("true"),
    });
    assert_eq!(rig.run(&["--max-turns", "9"]).ok().json()["usage"]["turns"], 9);
    let warnings: Vec<_> =
        rig.requests().iter().map(|r| r.matches("nearly spent").count()).collect();
    assert_eq!(warnings, [0, 0, 0, 0, 1, 1, 1, 1, 2]);
}
