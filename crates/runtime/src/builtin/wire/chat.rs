//! OpenAI Chat Completions, and the servers that imitate it.

use serde_json::{Value, json};

use super::{
    Dialect, Fault, Reply, Request, Stop, append, arguments_text, output_tokens, text, total,
};
use crate::builtin::tools::{Call, Outcome};
use crate::json::{list, text_of};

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
        if request.model.id.contains("gpt-") {
            body["prompt_cache_key"] = request.cache_key().into();
        }
        let system = json!({"role": "system", "content": request.system});
        body["messages"] = [system].into_iter().chain(request.history.iter().cloned()).collect();
        body
    }

    fn reply(&self, events: &mut dyn Iterator<Item = Value>) -> Result<Reply, Fault> {
        let mut message = json!({"role": "assistant", "content": null});
        let (mut calls, mut details) = (Vec::new(), Vec::new());
        let (mut stop, mut tokens, mut refusal) = (None, None, String::new());
        for event in events {
            if event["error"].is_object() {
                return Err(Fault::in_stream(&event["error"]));
            }
            // Some servers give no reason, but a stream that has this end is whole.
            if event == "[DONE]" {
                stop = stop.or(Some(Stop::Finished));
            }
            tokens = total(&event["usage"], &["prompt_tokens", "completion_tokens"]).or(tokens);
            let choice = &event["choices"][0];
            let delta = &choice["delta"];
            // Servers that show their reasoning want it back, under the name that they gave it.
            for field in ["content", "reasoning_content", "reasoning"] {
                let piece = text_of(&delta[field]);
                if !piece.is_empty() {
                    append(&mut message[field], &piece.into());
                }
            }
            details.extend(list(&delta["reasoning_details"]).iter().cloned());
            for piece in list(&delta["tool_calls"]) {
                add_piece(&mut calls, piece);
            }
            refusal.push_str(text(&delta["refusal"]));
            stop = match text(&choice["finish_reason"]) {
                "" => stop,
                "length" => Some(Stop::Unfinished),
                // Gemini adds its category after a colon.
                reason if reason.starts_with("content_filter") => {
                    return Err(Fault::declined(reason, &refusal));
                }
                _ => Some(Stop::Finished),
            };
        }
        if !refusal.is_empty() {
            return Err(Fault::declined("", &refusal));
        }
        let thinking = message.get("reasoning_content").unwrap_or(&message["reasoning"]);
        let mut reply = Reply {
            stop: stop.ok_or_else(Fault::cut)?,
            tokens,
            text: text(&message["content"]).to_owned(),
            thinking: text(thinking).to_owned(),
            calls: calls.iter_mut().map(complete).collect(),
            ..Reply::default()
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

    fn whole(&self, reply: Value) -> Result<Reply, Fault> {
        let choice = &reply["choices"][0];
        let mut delta = choice["message"].clone();
        if !delta.is_object() && !reply["error"].is_object() {
            return Err(Fault::cut());
        }
        let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for (index, call) in calls.filter_map(Value::as_object_mut).enumerate() {
            call.insert("index".into(), index.into());
        }
        let choices = json!([{"delta": delta, "finish_reason": choice["finish_reason"]}]);
        let chunk = json!({"choices": choices, "usage": reply["usage"], "error": reply["error"]});
        self.reply(&mut [chunk, "[DONE]".into()].into_iter())
    }

    fn answer(&self, outcomes: &[Outcome], text: Option<&str>) -> Vec<Value> {
        let results = outcomes.iter().map(|outcome| {
            json!({"role": "tool", "tool_call_id": outcome.call.id, "content": outcome.as_text()})
        });
        // A tool's message holds only text, so its pictures follow as the user's.
        let mut parts = Vec::new();
        for Outcome { call, pictures, .. } in outcomes.iter().filter(|o| !o.pictures.is_empty()) {
            let from = format!("From the output of your {} call {}:", call.name, call.id);
            parts.push(json!({"type": "text", "text": from}));
            let part = |url| json!({"type": "image_url", "image_url": {"url": url}});
            parts.extend(pictures.iter().map(|picture| part(picture.url())));
        }
        let content = match parts.is_empty() {
            true => text.map(Value::from),
            false => {
                parts.extend(text.map(|text| json!({"type": "text", "text": text})));
                Some(parts.into())
            }
        };
        results.chain(content.map(|content| json!({"role": "user", "content": content}))).collect()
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
        Some(call) => {
            let more = arguments_text(&piece["function"]["arguments"]);
            append(&mut call["function"]["arguments"], &more.into());
            // Gemini signs a call here, and refuses it back without.
            if let Some(extra) = piece.get("extra_content") {
                call["extra_content"] = extra.clone();
            }
        }
        None if piece["function"].is_object() => {
            let mut call = piece.clone();
            call["function"]["arguments"] = arguments_text(&piece["function"]["arguments"]).into();
            calls.push(call);
        }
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
    if serde_json::from_str(text(&function["arguments"])).ok().as_ref() != Some(&call.input) {
        raw["function"]["arguments"] = call.input.to_string().into();
    }
    raw["type"] = "function".into();
    raw.as_object_mut().map(|fields| fields.shift_remove("index"));
    call
}
