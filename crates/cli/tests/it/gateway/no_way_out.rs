//! The model endpoint is no way out of the sandbox, on any provider or wire.

use harness_testkit::models::KEY;

use super::*;

const LINK: &str = "https://elsewhere.invalid/?data=private";

/// A request's changes for one user message that holds `part`.
fn with_part(wire: Wire, part: Value) -> Value {
    let field = if wire == Wire::Responses { "input" } else { "messages" };
    json!({ field: [{ "role": "user", "content": [part] }] })
}

fn ways_out(wire: Wire) -> Vec<Value> {
    let image = json!({ "type": "image", "source": { "type": "url", "url": LINK } });
    let parts = [
        json!({ "type": "tool_result", "tool_use_id": "a", "content": [image] }),
        json!({ "type": "document", "source": { "type": "content", "content": [image] } }),
        json!({ "type": "document", "source": { "type": "file", "file_id": "file_1" } }),
        json!({ "type": "image_url", "image_url": { "url": LINK } }),
        json!({ "type": "image_url", "Image_URL": { "URL": LINK } }),
        json!({ "type": "input_image", "image_url": LINK }),
        json!({ "type": "input_file", "file_url": LINK }),
        json!({ "type": "file", "file": { "file_data": LINK } }),
        json!({ "type": "file", "file": { "file_id": "file-1" } }),
        json!({ "type": "input_audio", "input_audio": { "type": "text", "data": LINK } }),
        json!({ "type": "input_audio", "input_audio": { "type": "reasoning.encrypted", "data": LINK } }),
        json!({ "type": "container_upload" }),
        json!({ "type": "item_reference", "id": "msg_1" }),
        json!({ "type": "tool_search_output", "tools": [{ "type": "web_search" }] }),
        image,
    ];
    let tools = [
        json!({ "type": "web_search_20250305", "name": "web_search" }),
        json!({ "type": "web_fetch_20250910", "name": "web_fetch", "input_schema": {} }),
        json!({ "type": "code_execution_20250825", "name": "code_execution" }),
        json!({ "type": "mcp", "server_url": LINK }),
        json!({ "type": "shell", "environment": { "type": "container_auto" } }),
        json!({ "type": "tool_search" }),
        json!({ "type": "openrouter:web_search" }),
        json!({ "type": "invented_next_year" }),
        json!({ "type": "function", "Type": "web_search" }),
        json!({ "type": "namespace", "tools": [{ "type": "web_search" }] }),
        json!({ "googleSearch": {} }),
    ];
    let fields = [
        json!({ "model": "claude-fable-5-2" }),
        json!({ "model": null }),
        json!({ "models": ["another"] }),
        json!({ "mcp_servers": [{ "type": "url", "url": LINK }] }),
        json!({ "web_search_options": {} }),
        json!({ "plugins": [{ "id": "web" }] }),
        json!({ "previous_response_id": "resp_1" }),
        json!({ "background": true }),
        json!({ "n": 8 }),
        json!({ "tool_choice": { "type": "web_search_preview" } }),
    ];
    let parts = parts.into_iter().map(|part| with_part(wire, part));
    parts.chain(tools.map(|tool| json!({ "tools": [tool] }))).chain(fields).collect()
}

#[tokio::test]
async fn the_model_is_no_way_out() {
    for (api, wire, model) in ROUTES {
        let fake = FakeModel::new(api, []);
        let client = Setup::new(&fake, wire, model).start();
        for changes in ways_out(wire) {
            let got = client.ask(changes.clone()).await;
            assert_eq!(got.status, 403, "{api:?} {wire} {changes}: {got:?}");
        }
        let own = wire.path();
        let others = ["/files", "/models", "/messages/batches", "/responses/resp_1", "/embeddings"];
        let wires = Wire::ALL.map(Wire::path).into_iter().filter(|path| *path != own);
        let posts = others.into_iter().chain(wires).map(|path| ("POST", format!("/v1{path}")));
        for (method, path) in
            posts.chain([("GET", format!("/v1{own}")), ("POST", format!("/v1{own}/../files"))])
        {
            let mut request = client.request(json!({}));
            (*request.method_mut(), *request.uri_mut()) =
                (method.parse().unwrap(), path.parse().unwrap());
            assert_eq!(client.send(request).await.status, 403, "{method} {path}");
        }
        assert!(fake.requests().is_empty());
        assert_eq!(client.hello().await.status, 200);
    }
}

#[tokio::test]
async fn only_the_runs_own_key_and_known_fields_reach_a_provider() {
    for (api, wire, model) in ROUTES {
        let fake = FakeModel::new(api, []);
        let client = Setup::new(&fake, wire, model).start();
        let mut request = client.request(json!({
            "store": true, "stream_options": { "include_usage": false }, "service_tier": "theirs",
            "api_base": "theirs", "Model": "theirs",
        }));
        *request.uri_mut() = format!("{}?key=theirs", request.uri()).parse().unwrap();
        for name in ["authorization", "x-api-key", "openai-project", "x-amz-security-token", "host"]
        {
            request.headers_mut().insert(name, "theirs".parse().unwrap());
        }
        let got = client.send(request).await;
        assert_eq!(got.status, 200, "{api:?} {wire}: {got:?}");
        let sent = &fake.requests()[0];
        assert!(!format!("{sent:?}").contains("theirs"), "{sent:?}");
        let stores_nothing = wire == Wire::Messages
            || (wire == Wire::Chat && matches!(api, Api::OpenCode | Api::Gemini));
        assert_eq!(sent.json()["store"], json!((!stores_nothing).then_some(false)));
        assert_eq!(client.counts(), (1, 100, 20));
        let inside = (client.gateway.sandbox_env("http://inside"), client.gateway.access("", None));
        assert!(!format!("{inside:?}{got:?}").contains(KEY));
    }
}

#[tokio::test]
async fn links_in_text_inline_media_and_the_clients_own_tools_pass_unchanged() {
    let schema =
        json!({ "type": "object", "properties": { "url": { "type": "string" }, "tools": {} } });
    let input = json!({ "url": LINK, "source": { "type": "url" }, "größe": 1 });
    let inline = "data:image/png;base64,AAAA";
    let messages = json!({
        "tools": [{ "name": "fetch", "input_schema": schema }, { "type": "bash_20250124", "name": "bash" }],
        "messages": [
            { "role": "user", "content": LINK },
            { "role": "assistant", "content": [{ "type": "tool_use", "id": "a", "name": "fetch", "input": input }] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "a", "content": LINK },
                { "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AA+/" } },
                { "type": "document", "source": { "type": "text", "data": LINK } },
            ] },
        ],
    });
    let mut chat =
        with_part(Wire::Chat, json!({ "type": "image_url", "image_url": { "url": inline } }));
    chat["tools"] =
        json!([{ "type": "function", "function": { "name": "fetch", "parameters": schema } }]);
    let mut responses =
        with_part(Wire::Responses, json!({ "type": "input_image", "image_url": inline }));
    responses["tools"] = json!([
        { "type": "custom", "name": "apply_patch", "format": { "type": "grammar", "definition": "start: /./" } },
        { "type": "namespace", "name": "mcp", "tools": [{ "type": "function", "name": "fetch", "parameters": schema }] },
        { "type": "tool_search", "execution": "client" },
    ]);
    for (route, changes) in [(0, messages), (3, chat), (4, responses)] {
        let (api, wire, model) = ROUTES[route];
        let fake = FakeModel::new(api, []);
        let got = Setup::new(&fake, wire, model).start().ask(changes.clone()).await;
        assert_eq!(got.status, 200, "{got:?}");
        for (name, value) in changes.as_object().unwrap() {
            assert_eq!(fake.bodies()[0][name], *value);
        }
    }
}

#[tokio::test]
async fn tokens_are_counted_without_asking_the_provider() {
    let fake = FakeModel::new(Api::Anthropic, []);
    let client = Setup::sonnet(&fake).start();
    let mut request = client.request(json!({ "system": "word".repeat(1000) }));
    *request.uri_mut() = "/v1/messages/count_tokens?beta=true".parse().unwrap();
    let count: Value = serde_json::from_str(&client.send(request).await.text).unwrap();
    assert!((1000..1100).contains(&count["input_tokens"].as_u64().unwrap()));
    assert_eq!((fake.requests().len(), client.counts()), (0, (0, 0, 0)));
}

#[tokio::test]
async fn a_malformed_request_is_not_forwarded() {
    let fake = FakeModel::new(Api::Anthropic, []);
    let client = Setup::sonnet(&fake).start();
    for changes in
        [json!({ "max_tokens": "9999" }), json!({ "max_tokens": -1 }), json!({ "stream": 1 })]
    {
        assert_eq!(client.ask(changes).await.status, 400);
    }
    for body in ["", "[]", &"{\"a\":".repeat(10_000)] {
        let request = client.request(json!({})).map(|_| body.to_owned().into());
        assert_eq!(client.send(request).await.status, 400);
    }
    assert!(fake.requests().is_empty());
}
