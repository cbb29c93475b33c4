//! Models and servers that are sloppy, down, unwilling or stuck.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use harness_testkit::models::{Api, FakeModel, Turn};
use serde_json::json;

use super::rig::{Rig, WIRES, answer, holds};

#[test]
fn values_that_arrive_as_strings_are_taken() {
    for wire in WIRES {
        let mut result = answer();
        let labels = json!({"reason": "7", "actions": r#"[{"action": "add", "label": "bug"}]"#});
        result["label_actions"] = labels.to_string().into();
        let read = Turn::call("read", json!({"path": "abc", "offset": "3", "limit": null}));
        let twice_encoded = Turn::call("ls", json!(r#"{"path": "src"}"#));
        let rig = Rig::new(wire, [read, twice_encoded, Turn::result(result)]);
        rig.commit(&[("abc", "a\nb\nc\n"), ("src/d", "")]).run(&[]).ok();
        assert_eq!(rig.outputs(), ["3\tc\n", "d\n", "Accepted."], "{wire}");
    }
}

#[test]
fn a_whole_reply_is_taken_without_a_reason_or_a_stream() {
    for wire in WIRES {
        let both = Turn::bash("echo two").and_call("ls", json!({})).thinking("Hm.").in_one_piece();
        let last = Turn::result(answer()).in_one_piece().without_finish_reason();
        let rig = Rig::new(wire, [Turn::bash("echo one").without_finish_reason(), both, last]);
        assert_eq!(rig.run(&[]).ok().json()["usage"]["turns"], 3);
        assert_eq!(rig.outputs(), ["one\n", "two\n", ".git/\nREADME.md\n", "Accepted."], "{wire}");
    }
}

#[test]
fn an_outage_is_waited_out_once_work_is_paid_for() {
    let outage = |wire| {
        let (has_worked, began) = (AtomicBool::new(false), OnceLock::new());
        let rig = Rig::with(wire, move |_| match has_worked.swap(true, Ordering::SeqCst) {
            false => Turn::bash("true"),
            true if began.get_or_init(Instant::now).elapsed().as_secs() < 12 => {
                Turn::error(500, "Internal error")
            }
            true => Turn::result(answer()),
        });
        assert_eq!(rig.run(&[]).ok().json()["usage"]["turns"], 2);
        assert!(rig.requests().len() <= 10, "the waits grow, whatever retry-after says");

        let rig = Rig::with(wire, |_| Turn::error(500, "Internal error"));
        rig.run(&[]).exits(1).says("Internal error");
        assert_eq!(rig.requests().len(), 6);
    };
    std::thread::scope(|scope| {
        WIRES.into_iter().for_each(|wire| _ = scope.spawn(move || outage(wire)))
    });
}

/// Each way in which a wire declines, with the category that it names.
fn refusals() -> Vec<(&'static str, Turn, &'static str)> {
    let error = json!({"code": "cyber_policy", "message": "This content was flagged."});
    let stopped = Turn::bash("echo never").refused("cyber");
    let mut all = vec![("messages", stopped.clone(), "category cyber")];
    for wire in ["chat", "responses"] {
        all.extend([
            (wire, stopped.clone(), "category content_filter"),
            (wire, Turn::error_in_stream(error.clone()), "category cyber_policy"),
            (wire, Turn::error_body(400, json!({"error": error})), "category cyber_policy"),
        ]);
    }
    all
}

#[test]
fn a_refusal_is_explained_and_not_repeated() {
    for (wire, refusal, category) in refusals() {
        let rig = Rig::new(wire, [refusal]);
        rig.run(&[]).exits(1).says(category).says("fallback_model");
        assert_eq!((rig.requests().len(), rig.outputs().len()), (1, 0), "{wire}");
    }
}

#[test]
fn the_fallback_model_carries_on_after_a_refusal_or_an_outage() {
    let outages = WIRES.map(|wire| (wire, vec![Turn::error(500, "Down"); 6], "Down"));
    let refusals = refusals().into_iter().map(|(wire, turn, said)| (wire, vec![turn], said));
    for (wire, faults, said) in refusals.chain(outages) {
        let fallback = if wire == "messages" { "claude-opus-4-8" } else { "gpt-5.5" };
        let (begun, count) = (Turn::bash("echo clue-$((6*7))").thinking("Hm."), faults.len());
        let rig = Rig::new(wire, [vec![begun], faults, vec![Turn::bash("true")]].concat());
        rig.define(json!({"fallback_model": fallback})).run(&[]).ok().says(said);
        let bodies = rig.model.bodies();
        let is_fallback: Vec<bool> = bodies.iter().map(|body| body["model"] == fallback).collect();
        assert_eq!(is_fallback, [vec![false; count + 1], vec![true; 2]].concat(), "{wire}");
        holds(&rig.requests()[count + 1], "clue-42");
    }
}

#[test]
fn another_providers_model_takes_a_sub_agents_work_over_as_text() {
    let delegate = Turn::call("agent", json!({"task": "Look for holes."}));
    let begun = Turn::bash("echo clue-$((6*7))").thinking("Hm.");
    let mut rig = Rig::new("messages", [delegate, begun, Turn::default().refused("cyber")]);
    let other = FakeModel::new(Api::Gemini, [Turn::say("No holes.")]);
    other.connect(&mut rig.world);
    rig.define(json!({"fallback_model": "gemini/sonnet"})).run(&[]).ok();
    assert_eq!((&*rig.outputs()[0], other.complaints()), ("No holes.", vec![]));
    for wanted in ["Look for holes.", "Another model began", "clue-42"] {
        holds(other.bodies()[0]["messages"][1]["content"].as_str().unwrap(), wanted);
    }
}

#[test]
fn a_sub_agents_refusal_is_not_reported_as_a_failure() {
    for wire in WIRES {
        let delegate = Turn::call("agent", json!({"task": "Look for holes."}));
        let rig = Rig::new(wire, [delegate, Turn::default().refused("cyber")]);
        rig.run(&[]).ok();
        holds(&rig.outputs()[0], "declined this task (category c");
        holds(&rig.outputs()[0], "no finding about the work");
    }
}

#[test]
fn one_failing_call_repeated_is_stopped() {
    for wire in WIRES {
        let rig = Rig::with(wire, |_| Turn::bash("date +%N; echo no such target; exit 2"));
        rig.run(&[]).exits(1).says("the same failing bash call 5 times").says("no such target");
        let warned: Vec<_> = rig.requests().iter().map(|r| r.contains("Try another way")).collect();
        assert_eq!(warned, [false, false, false, true, true]);
    }
}

#[test]
fn a_test_that_fails_after_each_new_edit_is_no_repetition() {
    let edit = |n: u32| Turn::call("write", json!({"path": "f", "content": n.to_string()}));
    let rig = Rig::new("chat", (0..6).flat_map(|n| [edit(n), Turn::bash("false")]));
    rig.run(&[]).ok();
    assert!(!rig.requests()[12].contains("Try another way"));
}

#[test]
fn a_result_beside_a_failure_waits_until_the_model_has_seen_it() {
    for wire in WIRES {
        let mut hasty = answer();
        hasty["comment"] = "Tests pass.".into();
        let test = json!({"command": "echo 3 tests failed; exit 1"});
        let before = Turn::call("bash", test.clone()).and_call("submit_result", hasty.clone());
        let after = Turn::result(hasty).and_call("bash", test);
        let fine = Turn::bash("true").and_call("submit_result", answer());
        let rig = Rig::new(wire, [before, after, fine]);
        rig.run(&[]).ok();
        holds(&rig.requests()[1], "3 tests failed");
        assert_eq!(rig.requests()[2].matches("another call of this turn failed").count(), 2);
        assert_eq!(rig.requests().len(), 3);
        holds(&rig.world.read("out/agent-result.json"), "Use --verbose.");
    }
}

#[test]
fn a_server_that_takes_no_user_after_a_tool_gets_a_reply_between() {
    let rig = Rig::with("chat", |body| {
        let roles: Vec<_> =
            body["messages"].as_array().unwrap().iter().map(|m| &m["role"]).collect();
        match roles.windows(2).any(|pair| pair[0] == "tool" && pair[1] == "user") {
            true => Turn::error(400, "Unexpected role 'user' after role 'tool'"),
            false if roles.len() == 2 => Turn::bash("true"),
            false => Turn::result(answer()),
        }
    });
    assert_eq!(rig.run(&["--max-turns", "3"]).ok().json()["usage"]["turns"], 2);
    holds(&rig.requests()[2], "nearly spent");
}
