//! OpenAI's Chat Completions and Responses APIs, and the servers that copy them.

use serde_json::{Value, json};

use super::{Api, Asked, Rejection, Turn, Wire, halves, items, only_fields, require};

const SHARED_FIELDS: &str = "metadata model parallel_tool_calls prompt_cache_key service_tier \
    store stream stream_options temperature tool_choice tools top_logprobs top_p user";

pub(super) fn check_chat(api: Api, body: &Value) -> Result<(), Rejection> {
    let limit = match api {
        Api::OpenAi | Api::OpenRouter | Api::Azure => "max_completion_tokens",
        _ => "max_tokens",
    };
    let own = "messages n reasoning_effort response_format seed stop verbosity web_search_options";
    only_fields(body, &format!("{SHARED_FIELDS} {own} {limit}"))?;
    let options_fit = body["stream_options"].is_null() || body["stream"] == true;
    require(options_fit, 400, "stream_options is only allowed when stream is enabled")?;
    let named = items(&body["tools"])
        .iter()
        .all(|tool| tool[tool["type"].as_str().unwrap_or_default()]["name"].is_string());
    require(named, 400, "Missing required parameter: 'tools[].function.name'")?;
    let model = body["model"].as_str().unwrap_or_default();
    let reasons = model.starts_with("gpt-6") && body["reasoning_effort"] != "none";
    require(
        !(api == Api::OpenAi && reasons) || items(&body["tools"]).is_empty(),
        400,
        "Function tools with reasoning_effort are not supported in /v1/chat/completions",
    )?;
    let messages = items(&body["messages"]);
    require(!messages.is_empty(), 400, "Missing required parameter: 'messages'")?;
    let calls = messages.iter().flat_map(|message| items(&message["tool_calls"]));
    let results = messages.iter().filter(|message| message["role"] == "tool");
    let mut parts = results.clone().flat_map(|result| items(&result["content"]));
    let only_text = parts.all(|part| part["type"] == "text");
    require(only_text, 400, "Image URLs are only allowed for messages with role 'user'")?;
    if api == Api::Gemini {
        for name in ["store", "prompt_cache_key"] {
            let unknown = format!("Unknown name \"{name}\": Cannot find field.");
            require(body.get(name).is_none(), 400, &unknown)?;
        }
        let mut firsts =
            messages.iter().filter_map(|message| items(&message["tool_calls"]).first());
        let signed = firsts.all(|call| call["extra_content"] == thought_signature());
        require(signed, 400, "Function call is missing a thought_signature")?;
    }
    paired(calls.map(|call| &call["id"]), results.map(|result| &result["tool_call_id"]))
}

fn thought_signature() -> Value {
    json!({ "google": { "thought_signature": "c2lnbmVk" } })
}

pub(super) fn check_responses(body: &Value) -> Result<(), Rejection> {
    let own = "background include input instructions max_output_tokens previous_response_id \
        reasoning text truncation";
    only_fields(body, &format!("{SHARED_FIELDS} {own}"))?;
    require(!body["input"].is_null(), 400, "Missing required parameter: 'input'")?;
    let mut functions = items(&body["tools"]).iter().filter(|tool| tool["type"] == "function");
    require(
        functions.all(|tool| tool["name"].is_string()),
        400,
        "Missing required parameter: 'tools[].name'",
    )?;
    let of_kind = |kind| items(&body["input"]).iter().filter(move |item| item["type"] == kind);
    let replayable = of_kind("reasoning").all(|item| item["encrypted_content"].is_string());
    require(
        replayable || body["store"] != false,
        400,
        "Items are not persisted when `store` is false",
    )?;
    let ids = |kind| of_kind(kind).map(|item| &item["call_id"]);
    paired(ids("function_call"), ids("function_call_output"))
}

fn paired<'a>(
    calls: impl Iterator<Item = &'a Value>,
    results: impl Iterator<Item = &'a Value>,
) -> Result<(), Rejection> {
    let mut lists =
        [calls.map(Value::as_str).collect::<Vec<_>>(), results.map(Value::as_str).collect()];
    lists.iter_mut().for_each(|ids| ids.sort_unstable());
    require(lists[0] == lists[1], 400, "each tool call needs exactly one output")
}

pub(super) fn reports_usage(asked: &Asked) -> bool {
    asked.body["stream_options"]["include_usage"] == true
}

pub(super) fn stream_error(wire: Wire, error: Option<Value>) -> Value {
    let overload =
        json!({ "code": "server_error", "type": "server_error", "message": "Overloaded" });
    let error = error.unwrap_or(overload);
    match wire {
        Wire::Responses => {
            json!({ "type": "response.failed", "response": { "status": "failed", "error": error, "usage": null } })
        }
        _ => json!({ "error": error }),
    }
}

/// The cached tokens are a part of the input.
fn usage(turn: &Turn, input: &str, output: &str) -> Value {
    let all_input = turn.input + turn.cache_read;
    json!({
        input: all_input,
        format!("{input}_details"): { "cached_tokens": turn.cache_read },
        output: turn.output,
        format!("{output}_details"): { "reasoning_tokens": 0 },
        "total_tokens": all_input + turn.output,
    })
}

pub(super) fn chat(api: Api, asked: &Asked, turn: &Turn) -> (Value, Vec<Value>) {
    let id = format!("chatcmpl-{:016x}", fastrand::u64(..));
    let wrap = |object: &str, choices: Value, usage: &Value| json!({ "id": id, "object": object, "created": 1, "model": asked.model, "choices": choices, "usage": usage });
    let chunk = |delta: Value, reason: Option<&str>| {
        let choices = json!([{ "index": 0, "delta": delta, "finish_reason": reason }]);
        wrap("chat.completion.chunk", choices, &Value::Null)
    };
    let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
    if api == Api::OpenRouter && turn.thinking.is_some() {
        let sealed =
            json!({ "type": "reasoning.encrypted", "data": "c2VhbGVk.cm91dGU", "index": 0 });
        deltas.push(json!({ "reasoning_details": [sealed] }));
    }
    deltas.extend(
        turn.text.iter().flat_map(|text| halves(text)).map(|half| json!({ "content": half })),
    );
    let mut message = json!({ "role": "assistant", "content": turn.text });
    let mut calls = Vec::new();
    for (index, call) in turn.calls.iter().enumerate() {
        let arguments = call.input.to_string();
        let mut whole = json!({ "index": index, "id": call.id, "type": "function", "function": { "name": call.name, "arguments": "" } });
        if api == Api::Gemini && index == 0 {
            whole["extra_content"] = thought_signature();
        }
        deltas.push(json!({ "tool_calls": [whole] }));
        deltas.extend(halves(&arguments).map(
            |half| json!({ "tool_calls": [{ "index": index, "function": { "arguments": half } }] }),
        ));
        whole["function"]["arguments"] = arguments.into();
        calls.push(whole);
        message["tool_calls"] = json!(calls);
    }
    let reason = match (turn.truncated, calls.len()) {
        _ if turn.refusal.is_some() => "content_filter",
        (true, _) => "length",
        (_, 0) => "stop",
        _ => "tool_calls",
    };
    let reason = turn.has_finish_reason.then_some(reason);
    let mut usage = usage(turn, "prompt_tokens", "completion_tokens");
    if api == Api::Gemini {
        // The rest is thinking, which only the total shows.
        usage["completion_tokens"] = turn.output.div_ceil(2).into();
    }
    let mut events: Vec<Value> = deltas.into_iter().map(|delta| chunk(delta, None)).collect();
    events.push(chunk(json!({}), reason));
    events.extend(reports_usage(asked).then(|| wrap("chat.completion.chunk", json!([]), &usage)));
    events.push("[DONE]".into());
    let choices = json!([{ "index": 0, "message": message, "finish_reason": reason }]);
    (wrap("chat.completion", choices, &usage), events)
}

pub(super) fn response(asked: &Asked, turn: &Turn) -> (Value, Vec<Value>) {
    let new_id = |kind: &str| format!("{kind}_{:016x}", fastrand::u64(..));
    let mut response = json!({
        "id": new_id("resp"), "object": "response", "created_at": 1, "model": asked.model,
        "status": "in_progress", "output": [], "usage": null,
    });
    let mut events = vec![json!({ "type": "response.created", "response": response })];
    let mut output = Vec::new();
    let mut add = |mut item: Value, field: &str, value: Value, delta: &str, text: &str| {
        let (at, id) = (output.len(), item["id"].clone());
        events.push(
            json!({ "type": "response.output_item.added", "output_index": at, "item": item }),
        );
        events.extend(halves(text).map(|half| {
            json!({
                "type": format!("response.{delta}.delta"), "item_id": id, "output_index": at,
                "content_index": 0, "summary_index": 0, "delta": half,
            })
        }));
        item[field] = value;
        item["status"] = "completed".into();
        events
            .push(json!({ "type": "response.output_item.done", "output_index": at, "item": item }));
        output.push(item);
    };
    if let Some(thought) = &turn.thinking {
        let sealed = items(&asked.body["include"]).contains(&json!("reasoning.encrypted_content"));
        let item = json!({ "id": new_id("rs"), "type": "reasoning", "summary": [], "encrypted_content": sealed.then_some("c2VhbGVk") });
        let is_shown = asked.body["reasoning"]["summary"].is_string();
        let thought = if is_shown { thought } else { "" };
        let summary =
            Value::from_iter(is_shown.then(|| json!({ "type": "summary_text", "text": thought })));
        add(item, "summary", summary, "reasoning_summary_text", thought);
    }
    if let Some(text) = &turn.text {
        let item =
            json!({ "id": new_id("msg"), "type": "message", "role": "assistant", "content": [] });
        let content = json!([{ "type": "output_text", "annotations": [], "text": text }]);
        add(item, "content", content, "output_text", text);
    }
    for call in &turn.calls {
        let item = json!({ "id": new_id("fc"), "type": "function_call", "call_id": call.id, "name": call.name, "arguments": "" });
        let arguments = call.input.to_string();
        add(item, "arguments", json!(arguments), "function_call_arguments", &arguments);
    }
    let filtered = turn.refusal.as_ref().map(|_| "content_filter");
    let reason = filtered.or(turn.truncated.then_some("max_output_tokens"));
    let status = if reason.is_some() { "incomplete" } else { "completed" };
    response["status"] = status.into();
    response["incomplete_details"] = json!(reason.map(|reason| json!({ "reason": reason })));
    response["output"] = output.into();
    response["usage"] = usage(turn, "input_tokens", "output_tokens");
    events.push(json!({ "type": format!("response.{status}"), "response": response }));
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    (response, events)
}
