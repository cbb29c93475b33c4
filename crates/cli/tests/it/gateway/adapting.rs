//! Servers that refuse a part of a request, in the words that each was reported to use.

use harness_testkit::models::Turn;

use super::*;

/// A server that gives `error` for the first of `fields` that a request holds.
fn refusing(api: Api, fields: &'static [&'static str], error: fn(&str) -> Turn) -> FakeModel {
    FakeModel::with(api, move |body| {
        let held = fields.iter().find(|field| body.pointer(field).is_some());
        held.map_or(Turn::say("Taken."), |field| error(&field[1..].replace('/', ".")))
    })
}

fn litellm(field: &str) -> Turn {
    let message = format!(
        "litellm.UnsupportedParamsError: anthropic does not support parameters: ['{field}'], for \
         model=claude. To drop these, set `litellm.drop_params=True`"
    );
    Turn::error(400, &message)
}

fn gemini(field: &str) -> Turn {
    let message =
        format!("Invalid JSON payload received. Unknown name \"{field}\": Cannot find field.");
    Turn::error_body(400, json!([{ "error": { "code": 400, "message": message } }]))
}

fn mistral(field: &str) -> Turn {
    let detail = json!([{ "type": "extra_forbidden", "loc": ["body", field], "msg": "Extra inputs are not permitted" }]);
    Turn::error_body(422, json!({ "object": "error", "message": { "detail": detail } }))
}

fn anthropic(field: &str) -> Turn {
    Turn::error(400, &format!("{field}: Extra inputs are not permitted"))
}

fn openai(field: &str) -> Turn {
    let error = json!({ "message": "Not for you.", "param": field, "code": "unsupported_value" });
    Turn::error_body(400, json!({ "error": error }))
}

#[tokio::test]
async fn a_field_that_a_chat_server_refuses_is_dropped_and_stays_dropped() {
    const FIELDS: [&str; 3] = ["/store", "/stream_options", "/prompt_cache_key"];
    for error in [litellm, gemini, mistral] {
        let fake = refusing(Api::OpenAi, &FIELDS, error);
        let client = Setup::new(&fake, Wire::Chat, "openai/theirs").start();
        for _ in 0..2 {
            assert_eq!(client.ask(json!({ "prompt_cache_key": "k" })).await.status, 200);
        }
        assert_eq!((fake.requests().len(), client.counts().0), (FIELDS.len() + 2, 2));
        assert!(client.gateway.usage().cost_usd > 0.0, "unreported usage is estimated");
    }
}

#[tokio::test]
async fn the_output_limit_is_renamed_and_never_dropped() {
    let server = harness_testkit::server::Server::http(|request| {
        let has = |name| request.json().get(name).is_some();
        let names: Vec<_> =
            ["store", "max_completion_tokens"].into_iter().filter(|n| has(*n)).collect();
        let detail = json!([{ "type": "extra_forbidden", "loc": names }]);
        let status = if names.is_empty() { 200 } else { 422 };
        harness_testkit::server::Reply::json(status, &json!({ "detail": detail }))
    });
    let env = Env::from_iter([("OPENAI_BASE_URL", &*server.url()), ("OPENAI_API_KEY", "a-key")]);
    let client = Setup { env, ..Setup::offline(Mode::Live, Wire::Chat) }.start();
    assert_eq!(client.hello().await.status, 200);
    assert_eq!(server.requests().last().unwrap().json()["max_tokens"], 1000);
}

#[tokio::test]
async fn a_nested_field_goes_alone() {
    let tool = json!({ "name": "bash", "input_schema": { "type": "object" } });
    let mut eager = tool.clone();
    eager["eager_input_streaming"] = true.into();
    let thinking = json!({ "type": "adaptive" });
    for (api, wire, model) in [ROUTES[0], (Api::Bedrock, Wire::Messages, "bedrock/opus")] {
        let fake =
            refusing(api, &["/tools/0/eager_input_streaming", "/thinking/display"], anthropic);
        let client = Setup::new(&fake, wire, model).start();
        assert_eq!(client.ask(json!({ "tools": [eager], "thinking": thinking })).await.status, 200);
        let taken = &fake.bodies()[2];
        assert_eq!((&taken["tools"][0], &taken["thinking"]), (&tool, &thinking));
    }

    let fake = refusing(Api::OpenAi, &["/reasoning/summary"], openai);
    let client = Setup::new(&fake, Wire::Responses, "gpt-6.2-sol").start();
    client.ask(json!({ "reasoning": { "effort": "low", "summary": "auto" } })).await;
    assert_eq!(fake.bodies()[1]["reasoning"], json!({ "effort": "low" }));
}

#[tokio::test]
async fn what_a_promise_rests_on_is_not_dropped() {
    for (wire, fields) in [
        (Wire::Responses, &["/store"]),
        (Wire::Responses, &["/max_output_tokens"]),
        (Wire::Messages, &["/max_tokens"]),
    ] {
        let fake = refusing(Api::OpenRouter, fields, litellm);
        let client = Setup::new(&fake, wire, "openrouter/sonnet").start();
        assert_eq!((client.hello().await.status, fake.requests().len()), (400, 1), "{fields:?}");
    }
}

#[tokio::test]
async fn an_error_that_only_quotes_the_word_does_not_turn_storage_on() {
    let fake = FakeModel::with(Api::OpenAi, |body| {
        let odd = [&body["reasoning_effort"], &body["messages"][0]["role"]].map(|it| it == "store");
        match odd {
            [true, _] => Turn::error(400, "Unsupported value: 'reasoning_effort' is not 'store'"),
            [_, true] => Turn::error(400, "Unsupported value: 'store'"),
            _ => Turn::say("Taken."),
        }
    });
    let client = Setup::new(&fake, Wire::Chat, "gpt-5").start();
    let odd_role = json!({ "messages": [{ "role": "store", "content": "Hello" }] });
    assert_eq!(client.ask(odd_role).await.status, 400);
    assert_eq!(client.ask(json!({ "reasoning_effort": "store" })).await.status, 200);
    assert_eq!(fake.bodies().last().unwrap()["store"], false);
}

#[tokio::test]
async fn thinking_that_a_compaction_has_orphaned_is_left_out_from_then_on() {
    for (api, wire, model) in ROUTES.into_iter().filter(|route| route.1 == Wire::Messages) {
        let fake = FakeModel::with(api, |_| Turn::say("So.").thinking("Hm."));
        let client = Setup::new(&fake, wire, model).start();
        let user = |text| json!({ "role": "user", "content": text });
        let mut messages = vec![user("The task.")];
        for turn in 0..3 {
            let got = client.ask(json!({ "messages": messages, "stream": false })).await;
            assert_eq!(got.status, 200, "{got:?}");
            let reply: Value = serde_json::from_str(&got.text).unwrap();
            messages
                .extend([json!({ "role": "assistant", "content": reply["content"] }), user("On.")]);
            if turn == 0 {
                messages[0] = user("A summary.");
            }
        }
        assert_eq!(fake.complaints().len(), 1, "{api:?}");
        let last = fake.bodies().pop().unwrap();
        let kinds = [1, 3].map(|at| &last["messages"][at]["content"][0]["type"]);
        assert_eq!(kinds, ["text", "thinking"]);
    }
}
