//! OpenAI Responses, with nothing stored at the provider.

use harness_model::inference::Thinking;
use serde_json::{Value, json};

use super::{Dialect, Fault, Reply, Request, Stop, arguments_text, output_tokens, text, total};
use crate::builtin::tools::{Call, Outcome};
use crate::json::list;

pub(super) struct Responses;

impl Dialect for Responses {
    fn body(&self, request: &Request<'_>) -> Value {
        let mut body = json!({
            "model": request.model.id,
            "max_output_tokens": output_tokens(request.model),
            "stream": true,
            "store": false,
            "prompt_cache_key": request.cache_key(),
            "instructions": request.system,
        });
        // Strict mode, the default here, would make every optional argument a required one.
        request.add_tools(&mut body, |tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description,
                   "parameters": tool.input, "strict": false})
        });
        if request.model.thinking == Thinking::Reasoning {
            body["include"] = json!(["reasoning.encrypted_content"]);
            body["reasoning"] = json!({"summary": "auto"});
        }
        if let Some(effort) = request.reasoning_effort() {
            body["reasoning"]["effort"] = effort.into();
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
                    reason @ "content_filter" => return Err(Fault::declined(reason, "")),
                    _ => Stop::Unfinished,
                },
                "response.failed" => return Err(Fault::in_stream(&response["error"])),
                "error" => return Err(Fault::in_stream(event.get("error").unwrap_or(&event))),
                _ => continue,
            };
            let tokens = total(&response["usage"], &["input_tokens", "output_tokens"]);
            if items.is_empty() {
                items = list(&response["output"]).to_vec();
            }
            return assemble(items, Reply { stop, tokens, ..Reply::default() });
        }
        Err(Fault::cut())
    }

    fn whole(&self, reply: Value) -> Result<Reply, Fault> {
        let kind = match text(&reply["status"]) {
            _ if reply["error"].is_object() => "response.failed",
            "incomplete" => "response.incomplete",
            _ if reply["output"].is_array() => "response.completed",
            _ => return Err(Fault::cut()),
        };
        self.reply(&mut [json!({"type": kind, "response": reply})].into_iter())
    }

    fn answer(&self, outcomes: &[Outcome], text: Option<&str>) -> Vec<Value> {
        let results = outcomes.iter().map(|outcome| {
            let mut output = json!(outcome.as_text());
            if !outcome.pictures.is_empty() {
                let images = outcome.pictures.iter();
                let images = images.map(|it| json!({"type": "input_image", "image_url": it.url()}));
                let said = json!({"type": "input_text", "text": output});
                output = [said].into_iter().chain(images).collect();
            }
            json!({"type": "function_call_output", "call_id": outcome.call.id, "output": output})
        });
        results.chain(text.map(|text| json!({"role": "user", "content": text}))).collect()
    }
}

fn assemble(mut items: Vec<Value>, mut reply: Reply) -> Result<Reply, Fault> {
    for item in &mut items {
        let parts = |field| list(&item[field]).iter();
        if let Some(refusal) = parts("content").find(|part| part["type"] == "refusal") {
            return Err(Fault::declined("", text(&refusal["refusal"])));
        }
        match text(&item["type"]) {
            "message" => reply.text.extend(parts("content").map(|part| text(&part["text"]))),
            "reasoning" => reply.thinking.extend(parts("summary").map(|part| text(&part["text"]))),
            "function_call" => {
                let arguments = arguments_text(&item["arguments"]);
                reply.calls.push(Call::new(
                    text(&item["call_id"]),
                    text(&item["name"]),
                    &arguments,
                ));
                item["arguments"] = arguments.into();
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
    Ok(reply)
}
