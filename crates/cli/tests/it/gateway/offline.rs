//! Recordings and the scripted model.

use harness_config::inference::script;
use harness_testkit::models::{KEY, Turn};

use super::*;

#[tokio::test]
async fn a_recording_repeats_a_run_and_holds_no_secret() {
    let world = crate::world();
    let path = world.path("run.jsonl");
    for (api, wire, model) in ROUTES.into_iter().filter(|route| route.0 != Api::Ollama) {
        let turns =
            [Turn::error(529, "busy"), Turn::say("one").cut(), Turn::say("two"), Turn::say(KEY)];
        let fake = FakeModel::new(api, turns);
        let live =
            Setup { mode: Mode::record(&path).unwrap(), ..Setup::new(&fake, wire, model) }.start();
        live.hello().await;
        let first = [live.hello().await, live.hello().await];
        live.ask(json!({ "stream": false })).await;
        drop(fake);
        let recorded = world.read("run.jsonl");
        assert!(!recorded.contains(KEY) && !recorded.contains("Hello"), "{recorded}");

        let replay = Setup::offline(Mode::replay(&path).unwrap(), wire).start();
        for before in first {
            let again = replay.hello().await;
            assert_eq!((again.text, again.cut), (before.text, before.cut));
        }
        assert_has(&replay.ask(json!({ "stream": false })).await.text, "[REDACTED]");
        assert_eq!(replay.gateway.usage(), live.gateway.usage());
        replay.hello().await;
        assert_has(&replay.halted().await.unwrap(), "not in the recording");
    }
}

#[tokio::test]
async fn a_replay_tells_parallel_conversations_apart_in_any_order() {
    let world = crate::world();
    let path = world.path("run.jsonl");
    let echo = |body: &Value| Turn::say(body["messages"][0]["content"].as_str().unwrap());
    let fake = FakeModel::with(Api::Anthropic, echo);
    let task = |task: &str, folder: &str| json!({ "stream": false, "system": folder, "messages": [{ "role": "user", "content": task }] });
    let live = Setup { mode: Mode::record(&path).unwrap(), ..Setup::sonnet(&fake) }.start();
    for name in ["security", "style"] {
        live.ask(task(name, "/work/one")).await;
    }
    let replay = Setup::offline(Mode::replay(&path).unwrap(), Wire::Messages).start();
    for name in ["style", "security"] {
        assert_has(&replay.ask(task(name, "/work/two")).await.text, name);
    }
}

#[test]
fn a_bad_recording_or_script_is_named_with_its_line() {
    let world = crate::world();
    for (text, expected) in [
        ("", "r:1: this is not a recording"),
        ("{\"recording\":{\"version\":2}}", "r:1: version 2"),
        ("\u{feff}{\"recording\":{\"version\":1}}\r\n{\"exch", "r:2: not a line of a recording"),
    ] {
        assert_has(&Mode::replay(&world.write("r", text)).err().unwrap().to_string(), expected);
    }
    for (text, expected) in [
        ("version: 2\nturns: []", "s:1:10"),
        ("version: 1", "has no `turns`"),
        ("version: 1\nturns:\n- bsah: ls", "did you mean `bash`?"),
        ("version: 1\nturns:\n- {}", "this turn does nothing"),
        ("version: 1\nturns:\n- {say: hi, input: {}}", "`input` with no tool"),
    ] {
        assert_has(&script(&world.write("s", text)).unwrap_err().to_string(), expected);
    }
}

const SCRIPT: &str = "
version: 1
turns: [{say: for another agent}]
agents:
  triage:
    turns:
      - {say: looking, calls: [{bash: ls}, {tool: read, input: {path: a.txt}}]}
      - result: {note: it's done}
    sub_agents:
      haiku: [{bash: pwd}, {say: all clear}]
";

fn scripted(wire: Wire) -> Client {
    let mode = Mode::Script(script(&crate::world().write("script.yaml", SCRIPT)).unwrap());
    Setup { runtime_config: runtime_config(None, &["haiku"]), ..Setup::offline(mode, wire) }.start()
}

#[tokio::test]
async fn the_scripted_model_uses_the_tools_on_offer_on_every_wire() {
    for (wire, tool, call) in [
        (Wire::Messages, json!({ "name": "Bash", "input_schema": {} }), r#"{\"command\":\"ls\"}"#),
        (
            Wire::Responses,
            json!({ "type": "function", "name": "exec_command" }),
            r#"{\"cmd\":\"ls\"}"#,
        ),
        (
            Wire::Chat,
            json!({ "type": "function", "function": { "name": "bash", "parameters": { "required": ["description"] } } }),
            r#"\"ls\",\"description\""#,
        ),
    ] {
        let client = scripted(wire);
        assert_eq!(client.gateway.describe(), "scripted model");
        assert!(!client.hello().await.text.contains("looking"), "an aside takes no turn");
        let first = client.ask(json!({ "tools": [tool] })).await.text;
        for part in ["looking", call, "a.txt"] {
            assert_has(&first, part);
        }
        assert_has(&client.ask(json!({ "tools": [tool] })).await.text, "agent-result.json");
        assert_has(&client.ask(json!({ "tools": [tool] })).await.text, "no more to say");
        let usage = client.gateway.usage();
        assert!(usage.turns == 4 && usage.output_tokens > 0 && usage.cost_usd == 0.0);
    }
}

#[tokio::test]
async fn each_use_of_a_scripted_sub_agent_starts_from_its_first_turn() {
    let client = scripted(Wire::Messages);
    let tools = json!([{ "name": "bash", "input_schema": {} }]);
    client.ask(json!({ "tools": tools })).await;
    let mut helper =
        json!({ "tools": tools, "stream": false, "system": "You are the haiku helper." });
    assert_has(&client.ask(helper.clone()).await.text, "pwd");
    let first: Value = serde_json::from_str(&client.ask(helper.clone()).await.text).unwrap();
    assert_eq!(first["content"][0]["input"]["command"], "pwd");
    let result = json!({ "type": "tool_result", "tool_use_id": first["content"][0]["id"] });
    helper["messages"] = json!([{ "role": "user", "content": [result] }]);
    assert_has(&client.ask(helper).await.text, "all clear");
    assert_has(&client.ask(json!({ "tools": tools })).await.text, "agent-result.json");
}
