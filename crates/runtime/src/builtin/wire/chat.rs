//! OpenAI Chat Completions, and the servers that imitate it.

use serde_json::{Value, json};

use super::{Dialect, Fault, Reply, Request, Stop, append, output_tokens, text, total};
use crate::builtin::tools::{Call, Output, as_text};

pub(super) struct Chat;

impl Dialect for Chat {
    fn body(&self, request: &Request<'_>) -> Value {
        let mut body = json!({
            "model": request.model.id,
            "max_completion_tokens": output_tokens(request.model),
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        request.add_tools(&mut body, |tool| {
            let function =
                json!({"name": tool.name, "description": tool.description, "parameters": tool.input});
            json!({"type": "function", "function": function})
        });
        if let Some(effort) = request.reasoning_effort() {
            body["reasoning_effort"] = effort.into();
        }
        let system = json!({"role": "system", "content": request.system});
        body["messages"] = [system].into_iter().chain(request.history.iter().cloned()).collect();
        body
    }

    fn reply(&self, events: &mut dyn Iterator<Item = Value>) -> Result<Reply, Fault> {
        let mut message = json!({"role": "assistant", "content": null});
        let (mut calls, mut details) = (Vec::new(), Vec::new());
        let (mut stop, mut tokens, mut refused) = (None, None, false);
        for event in events {
            if event["error"].is_object() {
                return Err(Fault::in_stream(&event["error"]));
            }
            tokens = total(&event["usage"], &["prompt_tokens", "completion_tokens"]).or(tokens);
            let choice = &event["choices"][0];
            let delta = &choice["delta"];
            // Servers that show their reasoning want it back, under the name that they gave it.
            for field in ["content", "reasoning_content", "reasoning"] {
                if !text(&delta[field]).is_empty() {
                    append(&mut message[field], &delta[field]);
                }
            }
            details.extend(delta["reasoning_details"].as_array().into_iter().flatten().cloned());
            for piece in delta["tool_calls"].as_array().into_iter().flatten() {
                add_piece(&mut calls, piece);
            }
            refused |= !text(&delta["refusal"]).is_empty();
            stop = match text(&choice["finish_reason"]) {
                "" => stop,
                "length" => Some(Stop::Unfinished),
                "content_filter" => Some(Stop::Refused),
                _ => Some(if refused { Stop::Refused } else { Stop::Finished }),
            };
        }
        let thinking = message.get("reasoning_content").unwrap_or(&message["reasoning"]);
        let mut reply = Reply {
            stop: stop.ok_or_else(Fault::cut)?,
            tokens,
            text: text(&message["content"]).to_owned(),
            thinking: text(thinking).to_owned(),
            calls: calls.iter_mut().map(complete).collect(),
            items: Vec::new(),
        };
        for (field, list) in [("tool_calls", calls), ("reasoning_details", details)] {
            if !list.is_empty() {
                message[field] = list.into();
            }
        }
        if !reply.text.is_empty() || !reply.calls.is_empty() {
            reply.items.push(message);
        }
        Ok(reply)
    }

    fn answer(&self, outputs: &[(Call, Output)], text: Option<&str>) -> Vec<Value> {
        let results = outputs.iter().map(|(call, output)| {
            json!({"role": "tool", "tool_call_id": call.id, "content": as_text(output)})
        });
        results.chain(text.map(|text| json!({"role": "user", "content": text}))).collect()
    }
}

/// A piece continues the call with its index, unless it brings another id: some servers give every
/// call the same index, or none.
fn add_piece(calls: &mut Vec<Value>, piece: &Value) {
    let continues = |call: &&mut Value| {
        call["index"] == piece["index"]
            && (text(&piece["id"]).is_empty() || call["id"] == piece["id"])
    };
    match calls.iter_mut().rev().find(continues) {
        Some(call) => append(&mut call["function"]["arguments"], &piece["function"]["arguments"]),
        None if piece["function"].is_object() => calls.push(piece.clone()),
        None => {}
    }
}

/// Turns gathered pieces into a call that the server will take back.
fn complete(raw: &mut Value) -> Call {
    if text(&raw["id"]).is_empty() {
        raw["id"] = format!("call_{:x}", fastrand::u64(..)).into();
    }
    let function = &raw["function"];
    let call = Call::new(text(&raw["id"]), text(&function["name"]), text(&function["arguments"]));
    if call.input == json!({}) {
        raw["function"]["arguments"] = "{}".into();
    }
    raw["type"] = "function".into();
    raw.as_object_mut().map(|fields| fields.shift_remove("index"));
    call
}
