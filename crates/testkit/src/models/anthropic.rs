//! Anthropic's Messages API, also as Vertex and Bedrock wrap it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Api, Asked, Rejection, Turn, halves, items, only_fields, require};
use crate::server::Request;

const FIELDS: &str = "cache_control container context_management inference_geo max_tokens \
    mcp_servers messages metadata output_config service_tier stop_sequences system temperature \
    thinking tool_choice tools top_k top_p";

/// Thinking is signed together with the messages before it.
fn signature(before: &[Value]) -> String {
    let mut digest = Sha256::new();
    for content in before.iter().map(|message| &message["content"]) {
        digest.update(content.as_str().unwrap_or_default());
        for block in items(content) {
            digest.update(block["text"].as_str().unwrap_or_default());
            for name in ["id", "signature", "content"].iter().filter(|n| !block[n].is_null()) {
                digest.update(block[name].to_string());
            }
        }
    }
    hex::encode(digest.finalize())
}

pub(super) fn check(api: Api, request: &Request, asked: &Asked) -> Result<(), Rejection> {
    let body = &asked.body;
    let (wrapping, versioned) = match api {
        Api::Vertex => {
            ("anthropic_version stream", body["anthropic_version"] == "vertex-2023-10-16")
        }
        Api::Bedrock => {
            ("anthropic_version anthropic_beta", body["anthropic_version"] == "bedrock-2023-05-31")
        }
        _ => ("model stream", request.header("anthropic-version") == Some("2023-06-01")),
    };
    require(versioned, 400, "anthropic-version: required")?;
    only_fields(body, &format!("{FIELDS} {wrapping}"))?;
    if matches!(api, Api::Vertex | Api::Bedrock) {
        let betas = format!("{:?}{}", request.header("anthropic-beta"), body["anthropic_beta"]);
        require(!betas.contains("claude-code"), 400, "invalid beta flag")?;
    }
    let limit = body["max_tokens"].as_u64().unwrap_or_default();
    let least = u64::from(asked.streams || body["max_tokens"] != 0);
    require((least..=128_000).contains(&limit), 400, "max_tokens: must be from 1 to 128000")?;
    let breakpoints = body.to_string().matches(r#""cache_control":{"#).count();
    require(breakpoints <= 4, 400, "A maximum of 4 blocks with cache_control may be provided")?;
    for tool in items(&body["tools"]).iter().filter(|tool| tool["type"].is_null()) {
        let schema = &tool["input_schema"];
        let plain = ["oneOf", "allOf", "anyOf"].iter().all(|word| schema[word].is_null());
        require(schema["type"] == "object" && plain, 400, "input_schema: must be a plain object")?;
    }
    check_thinking(&asked.model, body, limit)?;
    check_history(items(&body["messages"]))
}

fn check_thinking(model: &str, body: &Value, limit: u64) -> Result<(), Rejection> {
    let budget = body["thinking"]["budget_tokens"].as_u64();
    let model = model.replace('.', "-");
    if model.contains("-4-5") {
        let adaptive =
            body["thinking"]["type"] == "adaptive" || body["output_config"]["effort"].is_string();
        require(!adaptive, 400, "this model supports neither adaptive thinking nor effort")?;
    } else if model.contains("-4-6") {
        let known = body["output_config"]["effort"] != "xhigh";
        require(known, 400, "This model does not support effort level 'xhigh'")?;
    } else if model.ends_with("-5-5") || model.ends_with("-5-6") {
        require(budget.is_none(), 400, "thinking.budget_tokens: not supported by this model")?;
        let forced = body["tool_choice"]["type"] == "any" || body["tool_choice"]["type"] == "tool";
        require(!forced, 400, "tool_choice: forced tool use is not supported by this model")?;
    }
    let fits = budget.is_none_or(|budget| (1024..limit).contains(&budget));
    require(fits, 400, "thinking.budget_tokens: must be at least 1024 and less than max_tokens")
}

fn check_history(messages: &[Value]) -> Result<(), Rejection> {
    require(
        messages.last().is_some_and(|last| last["role"] != "assistant"),
        400,
        "messages: must end with the user",
    )?;
    let mut unanswered: Vec<&Value> = Vec::new();
    for (at, message) in messages.iter().enumerate().filter(|(_, it)| it["role"] != "system") {
        let content = &message["content"];
        require(
            *content != "" && *content != json!([]),
            400,
            "messages: content must not be empty",
        )?;
        let of_kind = |kind| items(content).iter().filter(move |block| block["type"] == kind);
        let results: Vec<&Value> =
            of_kind("tool_result").map(|block| &block["tool_use_id"]).collect();
        let paired =
            results.len() == unanswered.len() && unanswered.iter().all(|id| results.contains(id));
        require(paired, 400, "each tool_use needs its tool_result in the next message")?;
        require(of_kind("text").all(|block| block["text"] != ""), 400, "text must not be empty")?;
        let signed =
            of_kind("thinking").all(|block| block["signature"] == signature(&messages[..at]));
        let unbound = "Invalid `signature` in `thinking` block. The block is bound to a different \
            conversation.";
        require(signed, 400, unbound)?;
        unanswered = of_kind("tool_use").map(|block| &block["id"]).collect();
    }
    Ok(())
}

pub(super) fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        400 => "invalid_request_error",
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "api_error",
    };
    json!({ "error": { "message": message, "type": kind }, "type": "error" })
}

/// The whole message, and the events that it arrives in.
pub(super) fn answer(asked: &Asked, turn: &Turn) -> (Value, Vec<Value>) {
    let mut message = json!({
        "id": format!("msg_{:016x}", fastrand::u64(..)),
        "type": "message",
        "role": "assistant",
        "model": asked.model,
        "content": [],
        "stop_reason": null,
        "usage": {
            "input_tokens": turn.input,
            "cache_read_input_tokens": turn.cache_read,
            "cache_creation_input_tokens": turn.cache_write,
            "output_tokens": 1,
        },
    });
    let mut events =
        vec![json!({ "type": "message_start", "message": message }), json!({ "type": "ping" })];
    let mut blocks = Vec::new();
    let mut add = |mut block: Value, field: &str, value: Value, [kind, name]: [&str; 2]| {
        let index = blocks.len();
        let delta =
            |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        let text =
            if field == "input" { value.to_string() } else { value.as_str().unwrap().into() };
        events.extend(halves(&text).map(|half| delta(json!({ "type": kind, name: half }))));
        if field == "thinking" {
            let signature = signature(items(&asked.body["messages"]));
            events.push(delta(json!({ "type": "signature_delta", "signature": signature })));
            block["signature"] = signature.into();
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
        block[field] = value;
        blocks.push(block);
    };
    if let Some(thought) = &turn.thinking {
        let is_shown = asked.body["thinking"]["display"] == "summarized"
            || asked.model.replace('.', "-").contains("-4-");
        let thought = if is_shown { thought } else { "" };
        let empty = json!({ "type": "thinking", "thinking": "", "signature": "" });
        add(empty, "thinking", json!(thought), ["thinking_delta", "thinking"]);
    }
    if let Some(text) = &turn.text {
        add(json!({ "type": "text", "text": "" }), "text", json!(text), ["text_delta", "text"]);
    }
    for call in &turn.calls {
        let empty = json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": {} });
        add(empty, "input", call.input.clone(), ["input_json_delta", "partial_json"]);
    }
    let reason = match (turn.truncated, turn.calls.len()) {
        _ if turn.refusal.is_some() => "refusal",
        (true, _) => "max_tokens",
        (_, 0) => "end_turn",
        _ => "tool_use",
    };
    let reason = turn.has_finish_reason.then_some(reason);
    let details = turn.refusal.as_ref().map(|category| {
        json!({ "type": "refusal", "category": category, "explanation": "It could do harm." })
    });
    // The counts are cumulative, and null where they have not changed.
    events.push(json!({
        "type": "message_delta",
        "delta": { "stop_reason": reason, "stop_sequence": null, "stop_details": details },
        "usage": { "input_tokens": turn.input, "cache_read_input_tokens": null, "output_tokens": turn.output },
    }));
    events.push(json!({ "type": "message_stop" }));
    message["content"] = blocks.into();
    message["stop_reason"] = reason.into();
    message["stop_details"] = details.into();
    message["usage"]["output_tokens"] = turn.output.into();
    (message, events)
}
