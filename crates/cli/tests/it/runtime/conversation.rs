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
fn a_long_context_is_summarised_before_it_is_full_and_the_latest_turns_stay() {
    for wire in WIRES {
        let filler = |n| Turn::bash(&format!("yes filler {n} | head -c 29000"));
        let clue = Turn::bash("echo clue-$((6*7))").thinking("A hunch.");
        let last = Turn::bash("seq 3000; echo '</log>'").thinking("Hm.").usage(201_000, 20);
        let rig = Rig::new(wire, [clue, filler(1), filler(2), last, Turn::say("My notes.")]);
        rig.model_has(json!({"context": 1_000_000})).run(&[]).ok();
        let requests = rig.requests();
        holds(&requests[4], "clue-42");
        assert_eq!(requests[4].contains("A hunch."), wire != "chat");
        assert_eq!(rig.model.bodies()[4].get("tools"), None);
        for kept in ["It crashes", "My notes.", "filler 2", r"\n1500\n"] {
            holds(&requests[5], kept);
        }
        assert!(!requests[5].contains("clue"), "{wire}");
        assert_eq!(requests[5].matches("</log>").count(), 1);
    }
}

#[test]
fn a_context_is_summarised_before_its_dearer_prices_but_not_at_every_turn() {
    let turns = |input| [Turn::bash("true").usage(input, 20), Turn::say("My notes.")];
    let rig = Rig::new("messages", turns(81_000));
    rig.run(&["--model", "haiku"]).ok();
    holds(&rig.requests()[2], "<notes>");

    let rig = Rig::new("messages", [Turn::bash("true").usage(3000, 20)]);
    rig.world.write("config/agents/probe.md", "You are the probe. ".repeat(500));
    rig.model_has(json!({"compact_at": 2000})).run(&[]).ok();
    assert_eq!(rig.requests().len(), 2);
}

#[test]
fn a_context_that_overflows_is_summarised_in_any_providers_words() {
    for (wire, words) in [
        ("messages", "prompt is too long: 1000100 tokens > 1000000 maximum"),
        ("responses", "Your input exceeds the context window of this model."),
        ("responses", "This model's maximum prompt length is 131072 but the request has 140000."),
        ("chat", "This model's maximum prompt length is 131072 but the request has 140000."),
        ("chat", "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        ("chat", "Please reduce the length of the messages or completion."),
    ] {
        let rig =
            Rig::new(wire, [Turn::bash("true"), Turn::error(400, words), Turn::say("My notes.")]);
        rig.run(&[]).ok();
        holds(&rig.requests()[3], "<notes>\\nMy notes.");
    }
}

#[test]
fn thinking_is_asked_for_in_summary_and_long_arguments_stream() {
    for wire in ["messages", "responses"] {
        let rig = Rig::new(wire, [Turn::bash("true").thinking("Let me look.")]);
        rig.run(&[]).ok();
        assert_eq!(rig.transcript("thinking")[0]["text"], "Let me look.");
        let is_eager = rig.model.bodies()[0]["tools"][0]["eager_input_streaming"] == true;
        assert_eq!(is_eager, wire == "messages");
    }
}

#[test]
fn a_model_with_no_listed_price_keeps_the_effort_of_the_flag() {
    let models = ["anthropic/claude-sonnet-9", "openai/gpt-9", "openai/gpt-9"];
    for (wire, model) in WIRES.into_iter().zip(models) {
        let rig = Rig::new(wire, []);
        let output =
            rig.define(json!({"effort": "high"})).run(&["--model", model, "--effort", "low"]);
        output
            .ok()
            .says("no listed price, so it is counted at $10 for a million tokens in and $50");
        holds(&rig.requests()[0], r#"effort":"low""#);
    }
}

#[test]
fn the_cache_outlives_a_long_command() {
    let rig = Rig::with("messages", |body| match body["messages"].as_array().unwrap().len() {
        _ if body["max_tokens"] == 0 => Turn::default().usage(0, 0).cached(5000, 0),
        1 => Turn::bash("sleep 5").cached(0, 5000),
        _ => Turn::result(answer()),
    });
    let report = rig.model_has(json!({"cache_seconds": 3})).run(&[]).ok().json();
    let bodies = rig.model.bodies();
    let mut refresh = bodies[0].clone();
    (refresh["max_tokens"], refresh["stream"]) = (0.into(), false.into());
    assert_eq!(bodies[1], refresh);
    assert_eq!(report["usage"]["cache_read_tokens"], 5000 * (bodies.len() - 2));
    assert_eq!(report["usage"]["output_tokens"], 40);
}

#[test]
fn openai_gets_one_cache_key_for_all_runs_of_an_agent() {
    for wire in ["chat", "responses"] {
        let runs = [0, 1].map(|_| Rig::new(wire, [Turn::bash("true")]));
        let bodies = runs.iter().flat_map(|rig| {
            rig.run(&[]).ok();
            rig.model.bodies()
        });
        let keys: Vec<Value> = bodies.map(|body| body["prompt_cache_key"].clone()).collect();
        assert!(keys.len() == 4 && keys.iter().all(|key| key.is_string() && *key == keys[0]));
    }
}

#[test]
fn a_tool_schema_holds_only_what_a_grammar_takes_and_we_check_the_rest() {
    for wire in WIRES {
        let mut long = answer();
        long["comment"] = "x".repeat(20_000).into();
        let rig = Rig::new(wire, [Turn::result(long)]);
        rig.run(&[]).ok();
        let tools = rig.model.bodies()[0]["tools"].as_array().unwrap().last().unwrap().to_string();
        for keyword in ["pattern", "maxLength", "maxItems"] {
            assert!(!tools.contains(&format!("\"{keyword}\":")), "{tools}");
        }
        holds(&tools, "At most 16384 characters");
        holds(&rig.outputs()[0], "$.comment: the value is longer than 16384");
    }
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
