//! A scripted reply in each of the three wire formats, whole or streamed.

use harness_model::inference::Wire;
use serde_json::{Value, json};

use super::NAME;
use crate::gateway::answer::{Answer, Event};
use crate::gateway::screen::{BYTES_PER_TOKEN, Screened};

pub(super) struct Reply<'a> {
    pub(super) number: usize,
    pub(super) text: Option<&'a str>,
    pub(super) calls: Vec<ToolCall>,
}

pub(super) struct ToolCall {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) input: Value,
}

impl Reply<'_> {
    pub(super) fn answer(&self, request: &Screened) -> Answer {
        let calls = self.calls.iter().map(|call| call.input.to_string().len());
        let bytes = self.text.map_or(0, str::len) + calls.sum::<usize>();
        let (input, output) = (request.input_tokens, bytes as u64 / BYTES_PER_TOKEN + 1);
        let (whole, events) = match request.wire {
            Wire::Messages => self.messages(input, output),
            Wire::Chat => self.chat(input, output),
            Wire::Responses => self.responses(input, output),
        };
        if !request.streams() {
            return Answer::Whole(whole.to_string());
        }
        let done =
            (request.wire == Wire::Chat).then(|| Event { name: None, data: Event::DONE.into() });
        Answer::events(events.iter().map(Event::typed).chain(done).collect())
    }

    fn messages(&self, input: u64, output: u64) -> (Value, Vec<Value>) {
        let text = self.text.map(|text| {
            let block = json!({ "type": "text", "text": text });
            (block, json!({ "text": "" }), json!({ "type": "text_delta", "text": text }))
        });
        let calls = self.calls.iter().map(|ToolCall { id, name, input }| {
            let block = json!({ "type": "tool_use", "id": id, "name": name, "input": input });
            let delta = json!({ "type": "input_json_delta", "partial_json": input.to_string() });
            (block, json!({ "input": {} }), delta)
        });
        let stop = if self.calls.is_empty() { "end_turn" } else { "tool_use" };
        let stop = json!({ "stop_reason": stop, "stop_sequence": null });
        let start = json!({
            "id": format!("msg_{NAME}_{}", self.number), "type": "message", "role": "assistant",
            "model": NAME, "content": [], "stop_reason": null, "stop_sequence": null,
            "usage": { "input_tokens": input, "output_tokens": 0 },
        });
        let mut events = vec![json!({ "type": "message_start", "message": start })];
        let mut content = Vec::new();
        for (index, (block, emptied, delta)) in text.into_iter().chain(calls).enumerate() {
            let empty = with(&block, emptied);
            events.extend([
                json!({ "type": "content_block_start", "index": index, "content_block": empty }),
                json!({ "type": "content_block_delta", "index": index, "delta": delta }),
                json!({ "type": "content_block_stop", "index": index }),
            ]);
            content.push(block);
        }
        let usage = json!({ "input_tokens": input, "output_tokens": output });
        events.push(json!({ "type": "message_delta", "delta": stop, "usage": usage }));
        events.push(json!({ "type": "message_stop" }));
        (with(&with(&start, stop), json!({ "content": content, "usage": usage })), events)
    }

    fn chat(&self, input: u64, output: u64) -> (Value, Vec<Value>) {
        let mut message = json!({ "role": "assistant", "content": self.text });
        let calls = self.calls.iter().zip(0..).map(|(call, index)| {
            let function = json!({ "name": call.name, "arguments": call.input.to_string() });
            json!({ "index": index, "id": call.id, "type": "function", "function": function })
        });
        if !self.calls.is_empty() {
            message["tool_calls"] = calls.collect();
        }
        let stop = if self.calls.is_empty() { "stop" } else { "tool_calls" };
        let usage = json!({
            "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
        });
        let base = json!({
            "id": format!("chatcmpl-{NAME}-{}", self.number), "object": "chat.completion.chunk",
            "created": 0, "model": NAME,
        });
        let chunks = [
            json!({ "choices": [{ "index": 0, "delta": message, "finish_reason": null }] }),
            json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": stop }] }),
            json!({ "choices": [], "usage": usage }),
        ];
        let whole = json!({
            "object": "chat.completion", "usage": usage,
            "choices": [{ "index": 0, "message": message, "finish_reason": stop }],
        });
        (with(&base, whole), chunks.into_iter().map(|chunk| with(&base, chunk)).collect())
    }

    fn responses(&self, input: u64, output: u64) -> (Value, Vec<Value>) {
        let text = self.text.map(|text| {
            let item = json!({
                "type": "message", "id": format!("msg_{NAME}_{}", self.number),
                "role": "assistant", "status": "completed",
                "content": [{ "type": "output_text", "text": text, "annotations": [] }],
            });
            let part = json!({ "type": "output_text", "text": "", "annotations": [] });
            let steps = vec![
                json!({ "type": "response.content_part.added", "content_index": 0, "part": part }),
                json!({ "type": "response.output_text.delta", "content_index": 0, "delta": text }),
            ];
            (item, json!({ "content": [], "status": "in_progress" }), steps)
        });
        let calls = self.calls.iter().map(|ToolCall { id, name, input }| {
            let arguments = input.to_string();
            let item = json!({
                "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name,
                "arguments": arguments, "status": "completed",
            });
            let delta =
                json!({ "type": "response.function_call_arguments.delta", "delta": arguments });
            (item, json!({ "arguments": "", "status": "in_progress" }), vec![delta])
        });
        let start = json!({
            "id": format!("resp_{NAME}_{}", self.number), "object": "response", "created_at": 0,
            "model": NAME, "status": "in_progress", "output": [],
        });
        let mut events = vec![json!({ "type": "response.created", "response": start })];
        let mut items = Vec::new();
        for (index, (item, emptied, steps)) in text.into_iter().chain(calls).enumerate() {
            let place = json!({ "output_index": index, "item_id": item["id"] });
            let added =
                json!({ "type": "response.output_item.added", "item": with(&item, emptied) });
            let done = json!({ "type": "response.output_item.done", "item": item });
            let all = std::iter::once(added).chain(steps).chain([done]);
            events.extend(all.map(|event| with(&place, event)));
            items.push(item);
        }
        let usage = json!({
            "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
            "input_tokens_details": { "cached_tokens": 0 },
            "output_tokens_details": { "reasoning_tokens": 0 },
        });
        let whole = with(&start, json!({ "status": "completed", "output": items, "usage": usage }));
        events.push(json!({ "type": "response.completed", "response": whole }));
        (whole, events)
    }
}

/// `base` with the fields of `changes` put in.
fn with(base: &Value, changes: Value) -> Value {
    let mut merged = base.clone();
    if let (Some(fields), Value::Object(changes)) = (merged.as_object_mut(), changes) {
        fields.extend(changes);
    }
    merged
}
