//! OpenAI Responses, with nothing stored at the provider.

use harness_model::inference::Thinking;
use serde_json::{Value, json};

use super::{Dialect, Fault, Reply, Request, Stop, output_tokens, text, total};
use crate::builtin::tools::{Call, Output, as_text};

pub(super) struct Responses;

impl Dialect for Responses {
    fn body(&self, request: &Request<'_>) -> Value {
        let mut body = json!({
            "model": request.model.id,
            "max_output_tokens": output_tokens(request.model),
            "stream": true,
            "store": false,
            "instructions": request.system,
        });
        // Strict mode, the default here, would make every optional argument a required one.
        request.add_tools(&mut body, |tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description,
                   "parameters": tool.input, "strict": false})
        });
        if request.model.thinking == Thinking::Reasoning {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(effort) = request.reasoning_effort() {
            body["reasoning"] = json!({"effort": effort});
        }
        body["input"] = request.history.into();
        body
    }

    fn reply(&self, events: &mut dyn Iterator<Item = Value>) -> Result<Reply, Fault> {
        let mut items = Vec::new();
        for event in events {
            let response = &event["response"];
            let stop = match text(&event["type"]) {
                "response.output_item.done" => {
                    items.push(event["item"].clone());
                    continue;
                }
                "response.completed" => Stop::Finished,
                "response.incomplete" => match text(&response["incomplete_details"]["reason"]) {
                    "content_filter" => Stop::Refused,
                    _ => Stop::Unfinished,
                },
                "response.failed" => return Err(Fault::in_stream(&response["error"])),
                "error" => return Err(Fault::in_stream(event.get("error").unwrap_or(&event))),
                _ => continue,
            };
            let tokens = total(&response["usage"], &["input_tokens", "output_tokens"]);
            return Ok(assemble(items, Reply { stop, tokens, ..Reply::default() }));
        }
        Err(Fault::cut())
    }

    fn answer(&self, outputs: &[(Call, Output)], text: Option<&str>) -> Vec<Value> {
        let results = outputs.iter().map(|(call, output)| {
            json!({"type": "function_call_output", "call_id": call.id, "output": as_text(output)})
        });
        results.chain(text.map(|text| json!({"role": "user", "content": text}))).collect()
    }
}

fn assemble(mut items: Vec<Value>, mut reply: Reply) -> Reply {
    for item in &items {
        let parts = |field| item[field].as_array().into_iter().flatten();
        match text(&item["type"]) {
            "message" if parts("content").any(|part| part["type"] == "refusal") => {
                reply.stop = Stop::Refused;
            }
            "message" => reply.text.extend(parts("content").map(|part| text(&part["text"]))),
            "reasoning" => reply.thinking.extend(parts("summary").map(|part| text(&part["text"]))),
            "function_call" => {
                let [id, name, arguments] =
                    ["call_id", "name", "arguments"].map(|f| text(&item[f]));
                reply.calls.push(Call::new(id, name, arguments));
            }
            _ => {}
        }
    }
    // Reasoning without its encrypted content is only a reference to storage, which is off, and so
    // are the ids of the items that followed from it.
    let count = items.len();
    items.retain(|item| item["type"] != "reasoning" || item["encrypted_content"].is_string());
    if items.len() < count {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("id");
        }
    }
    if !reply.text.is_empty() || !reply.calls.is_empty() {
        reply.items = items;
    }
    reply
}
