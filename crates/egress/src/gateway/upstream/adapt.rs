//! Changes a request into one that its server takes, from what the server says is wrong with it.
//!
//! A change only takes something away, or gives the output limit its older name, so the request
//! stays within what the screen and the budget allowed.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use harness_model::inference::Wire;
use http::StatusCode;
use serde_json::{Value, json};

/// How servers say that they do not take a field, in lower case.
const REFUSING: [&str; 12] = [
    "cannot find field",
    "deprecated",
    "extra_forbidden",
    "not allowed",
    "not permitted",
    "not support",
    "should not exist",
    "unexpected keyword",
    "unknown",
    "unrecognized",
    "unsupported",
    "n't support",
];

/// Fields that a model can do without, by the last word of a server's name for each. A `*` stands
/// for every item of a list.
const OPTIONAL: [(&str, &str); 34] = [
    ("cache_control", "cache_control"),
    ("cache_control", "messages.*.content.*.cache_control"),
    ("cache_control", "system.*.cache_control"),
    ("cache_control", "tools.*.cache_control"),
    ("context_management", "context_management"),
    ("display", "thinking.display"),
    ("eager_input_streaming", "tools.*.eager_input_streaming"),
    ("effort", "output_config.effort"),
    ("effort", "reasoning.effort"),
    ("frequency_penalty", "frequency_penalty"),
    ("include", "include"),
    ("metadata", "metadata"),
    ("output_config", "output_config"),
    ("parallel_tool_calls", "parallel_tool_calls"),
    ("presence_penalty", "presence_penalty"),
    ("prompt_cache_key", "prompt_cache_key"),
    ("reasoning", "messages.*.reasoning"),
    ("reasoning", "reasoning"),
    ("reasoning_content", "messages.*.reasoning_content"),
    ("reasoning_details", "messages.*.reasoning_details"),
    ("reasoning_effort", "reasoning"),
    ("reasoning_effort", "reasoning_effort"),
    ("seed", "seed"),
    ("strict", "tools.*.function.strict"),
    ("strict", "tools.*.strict"),
    ("summary", "reasoning.summary"),
    ("temperature", "temperature"),
    ("thinking", "reasoning"),
    ("thinking", "reasoning_effort"),
    ("thinking", "thinking"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
    ("verbosity", "text.verbosity"),
    ("verbosity", "verbosity"),
];

const OUTPUT_LIMIT: &str = "max_completion_tokens";

/// The gateway's own fields that a Chat server may not know. One that does not know `store` has no
/// stored completions, and usage that it does not report is estimated. On Responses, storing is
/// part of the format and on by default, so there `store` stays whatever the server says.
const OURS_ON_CHAT: [&str; 3] = [OUTPUT_LIMIT, "stream_options", "store"];

const NO_PICTURE: &str = "[A picture was here, but this model's server did not take it.]";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// A path of `OPTIONAL`, or one of `OURS_ON_CHAT`.
    Field(&'static str),
    /// The digest of a thinking block or a picture to leave out.
    Part(u64),
    /// Mistral takes no word from the user straight after a tool's output.
    ReplyBetween,
}

#[derive(Clone, Default)]
pub(super) struct Changes(BTreeSet<Change>);

impl Changes {
    pub(super) fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    pub(super) fn apply(&self, body: &mut Value) {
        for change in &self.0 {
            match *change {
                Change::Field(OUTPUT_LIMIT) => rename(body, OUTPUT_LIMIT, Some("max_tokens")),
                Change::Field(path) => _ = remove(body, path),
                Change::ReplyBetween => reply_between(body),
                Change::Part(_) => {}
            }
        }
        if self.0.iter().any(|change| matches!(change, Change::Part(_)))
            && let Some(history) = history_mut(body)
        {
            self.leave_out(history);
            history.retain(|item| item["role"] != "assistant" || item["content"] != json!([]));
        }
    }

    /// Adds what `error` asks of `sent`. Returns whether there is anything new to try.
    pub(super) fn learn(
        &mut self,
        wire: Wire,
        sent: &Value,
        status: StatusCode,
        error: &str,
    ) -> bool {
        let error = error.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
        let history = sent.get("messages").unwrap_or(&sent["input"]).as_array();
        let mut history = history.into_iter().flatten();
        let is_invalid = matches!(status.as_u16(), 400 | 422);
        let mut found = Vec::new();
        if is_invalid && says(&["signature"]) && says(&["thinking"]) {
            // Thinking is bound to all that came before it, which a runtime's compaction rewrites.
            found.extend(history.by_ref().flat_map(|item| parts(item, thinking)));
        } else if is_invalid && says(&["role 'user' after role 'tool'"]) {
            found.push(Change::ReplyBetween);
        } else if (is_invalid || matches!(status.as_u16(), 404 | 500))
            && says(&["image", " vision", "multimodal", "content must be a string"])
        {
            // The latest, since the server has taken those of earlier turns.
            let pictures = history.rev().map(|item| parts(item, picture));
            found.extend(pictures.into_iter().find(|found| !found.is_empty()).unwrap_or_default());
        }
        if found.is_empty() && is_invalid && says(&REFUSING) {
            found = fields(wire, sent, &error);
        }
        let known = self.0.len();
        self.0.extend(found);
        self.0.len() > known
    }

    fn leave_out(&self, items: &mut Vec<Value>) {
        let is_refused = |digest: Option<Change>| digest.is_some_and(|part| self.0.contains(&part));
        items.retain(|item| !is_refused(thinking(item)));
        for item in items {
            if is_refused(picture(item)) {
                let kind = if item["type"] == "input_image" { "input_text" } else { "text" };
                *item = json!({ "type": kind, "text": NO_PICTURE });
            }
            for name in ["content", "output"] {
                let Some(Value::Array(inner)) = item.get_mut(name) else { continue };
                let had_picture = inner.iter().any(|part| part["type"] == "image_url");
                self.leave_out(inner);
                // A Chat server without pictures may take no list of parts either.
                let texts: Option<Vec<&str>> = inner.iter().map(|p| p["text"].as_str()).collect();
                if let Some(text) = texts.filter(|_| had_picture).map(|texts| texts.join("\n")) {
                    item[name] = text.into();
                }
            }
        }
    }
}

/// The fields of `sent` that `error` names.
///
/// A sandbox can make an error quote any word. So one of the gateway's own fields goes only when no
/// other is named, and alone: if the request then succeeds, that field was the fault.
fn fields(wire: Wire, sent: &Value, error: &str) -> Vec<Change> {
    let names = error.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
    let named: BTreeSet<&str> =
        names.filter_map(|name| name.trim_end_matches('.').rsplit('.').next()).collect();
    let mut rest = sent.clone();
    let optional =
        OPTIONAL.iter().filter(|(word, path)| named.contains(word) && remove(&mut rest, path));
    let mut paths: Vec<&'static str> = optional.map(|(_, path)| *path).collect();
    if paths.is_empty() && wire == Wire::Chat {
        let is_named = |name: &&str| named.contains(name) && sent.get(name).is_some();
        paths.extend(OURS_ON_CHAT.into_iter().find(is_named));
    }
    paths.into_iter().map(Change::Field).collect()
}

/// With no other name, the field is dropped.
pub(super) fn rename(body: &mut Value, ours: &str, theirs: Option<&str>) {
    let value = body.as_object_mut().and_then(|fields| fields.shift_remove(ours));
    if let Some((theirs, value)) = theirs.zip(value) {
        body[theirs] = value;
    }
}

/// Returns whether anything was there.
fn remove(value: &mut Value, path: &str) -> bool {
    match (path.split_once('.'), value) {
        (Some(("*", rest)), Value::Array(items)) => {
            items.iter_mut().map(|item| remove(item, rest)).filter(|was| *was).count() > 0
        }
        (Some((name, rest)), value) => value.get_mut(name).is_some_and(|inner| remove(inner, rest)),
        (None, Value::Object(fields)) => fields.shift_remove(path).is_some(),
        (None, _) => false,
    }
}

fn history_mut(body: &mut Value) -> Option<&mut Vec<Value>> {
    let name = if body.get("messages").is_some() { "messages" } else { "input" };
    body.get_mut(name)?.as_array_mut()
}

fn reply_between(body: &mut Value) {
    let Some(history) = history_mut(body) else { return };
    for at in (1..history.len()).rev() {
        if history[at]["role"] == "user" && history[at - 1]["role"] == "tool" {
            history.insert(at, json!({ "role": "assistant", "content": "Noted." }));
        }
    }
}

/// The parts of one kind in an item of a conversation, at any depth.
fn parts(item: &Value, kind: fn(&Value) -> Option<Change>) -> Vec<Change> {
    let inner = ["content", "output"].into_iter().filter_map(|name| item[name].as_array());
    kind(item).into_iter().chain(inner.flatten().flat_map(|part| parts(part, kind))).collect()
}

fn thinking(part: &Value) -> Option<Change> {
    match part["type"].as_str()? {
        "thinking" => Some(digest(&part["signature"])),
        "redacted_thinking" => Some(digest(&part["data"])),
        _ => None,
    }
}

fn picture(part: &Value) -> Option<Change> {
    match part["type"].as_str()? {
        "image" => Some(digest(&part["source"])),
        "image_url" | "input_image" => Some(digest(&part["image_url"])),
        _ => None,
    }
}

fn digest(value: &Value) -> Change {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    Change::Part(hasher.finish())
}
