//! Turns a request from the sandbox into one that can only make a model write text.
//!
//! What goes on is the parsed value, so a provider cannot read the bytes differently than we did.

use bytes::Bytes;
use harness_model::inference::{Model, Wire};
use http::Request;
use serde_json::{Map, Value, json};

use super::refusal::Refusal;

/// A rough mean for English and code. Providers' own counts replace estimates made with it.
pub(super) const BYTES_PER_TOKEN: u64 = 4;

/// An image or a PDF takes far fewer tokens than its base64 would as text.
const MEDIA_BYTES_PER_TOKEN: u64 = 200;

/// Fields that make a provider act, call another model or read what it has stored.
const REFUSED_FIELDS: &str = "background container conversation data_sources fallbacks \
    mcp_servers models plugins previous_response_id prompt search_parameters web_search_options";

/// The fields that are passed on. Any other is dropped: it might store data, raise the price or
/// turn on a feature that did not exist when this was written.
fn kept_fields(wire: Wire) -> &'static str {
    match wire {
        Wire::Messages => {
            "cache_control context_management max_tokens messages metadata output_config \
             output_format stop_sequences stream system temperature thinking tool_choice tools \
             top_k top_p"
        }
        Wire::Chat => {
            "frequency_penalty logit_bias logprobs max_completion_tokens max_tokens messages \
             parallel_tool_calls presence_penalty prompt_cache_key reasoning reasoning_effort \
             response_format seed stop stream temperature tool_choice tools top_logprobs top_p \
             verbosity"
        }
        Wire::Responses => {
            "include input instructions max_output_tokens parallel_tool_calls prompt_cache_key \
             reasoning stream temperature text tool_choice tools top_logprobs top_p truncation"
        }
    }
}

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// A request that passed the screen.
pub(super) struct Screened {
    pub(super) wire: Wire,
    pub(super) model: Model,
    /// Always an object.
    pub(super) body: Value,
    pub(super) betas: Vec<String>,
    /// An estimate.
    pub(super) input_tokens: u64,
}

impl Screened {
    pub(super) fn new(
        wire: Wire,
        request: &Request<Bytes>,
        models: &[Model],
    ) -> Result<Self, Refusal> {
        let mut fields: Map<String, Value> = serde_json::from_slice(request.body())
            .map_err(|error| Refusal::Malformed(format!("the body is no JSON object: {error}")))?;
        let model = find_model(wire, fields.get("model"), models)?.clone();
        let is_set = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
        for (name, value) in fields.iter().filter(|(_, value)| is_set(value)) {
            if listed(REFUSED_FIELDS, name) || (name == "n" && *value != 1) {
                return Err(Refusal::WayOut(format!("`{name}`")));
            }
        }
        fields.retain(|name, _| listed(kept_fields(wire), name));

        let mut content = Content::default();
        for name in ["system", "instructions", "messages", "input", "tools", "tool_choice"] {
            fields.get(name).map(|value| content.field(name, value)).transpose()?;
        }
        let text_bytes = (request.body().len() as u64).saturating_sub(content.media_bytes);
        let betas = request.headers().get_all("anthropic-beta").iter();
        let betas = betas.filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(','));
        let mut screened = Self {
            wire,
            body: Value::Object(fields),
            betas: betas.map(|beta| beta.trim().to_owned()).collect(),
            input_tokens: text_bytes.div_ceil(BYTES_PER_TOKEN)
                + content.media_bytes / MEDIA_BYTES_PER_TOKEN,
            model,
        };
        screened.normalise()?;
        Ok(screened)
    }

    /// Turns storage off and usage reports on, and leaves one reading of each field that we use.
    fn normalise(&mut self) -> Result<(), Refusal> {
        self.body["model"] = self.model.id.as_str().into();
        if !matches!(self.body["stream"], Value::Null | Value::Bool(_)) {
            return Err(Refusal::Malformed("`stream` must be true or false".to_owned()));
        }
        if self.wire != Wire::Messages {
            self.body["store"] = false.into();
        }
        // Unasked, current Claude models send their thinking blank. A summary costs no more.
        if self.body["thinking"]["type"] == "adaptive" && self.body["thinking"]["display"].is_null()
        {
            self.body["thinking"]["display"] = "summarized".into();
        }
        if self.wire == Wire::Chat {
            if self.streams() {
                self.body["stream_options"] = json!({ "include_usage": true });
            }
            let legacy = self.body.as_object_mut().and_then(|body| body.shift_remove("max_tokens"));
            if let (Some(limit), true) = (legacy, self.body[self.output_field()].is_null()) {
                self.body["max_completion_tokens"] = limit;
            }
        }
        let field = self.output_field();
        // On Messages, a request for no output keeps its prompt in the cache.
        let least = u64::from(self.wire != Wire::Messages || self.streams());
        if !self.body[field].is_null() && self.body[field].as_u64().is_none_or(|n| n < least) {
            return Err(Refusal::Malformed(format!("`{field}` must be a positive whole number")));
        }
        Ok(())
    }

    pub(super) fn streams(&self) -> bool {
        self.body["stream"] == true
    }

    /// The conversation so far.
    pub(super) fn history(&self) -> &[Value] {
        match &self.body[if self.wire == Wire::Responses { "input" } else { "messages" }] {
            Value::Array(items) => items,
            text => std::slice::from_ref(text),
        }
    }

    /// The ids of the tool calls that the model has made so far.
    pub(super) fn call_ids(&self) -> impl Iterator<Item = &str> {
        self.history().iter().flat_map(|item| {
            let parts = list(&item["content"]).iter().map(|part| &part["tool_use_id"]);
            [&item["call_id"], &item["tool_call_id"]]
                .into_iter()
                .chain(parts)
                .filter_map(Value::as_str)
        })
    }

    /// Every part of the system prompt.
    pub(super) fn instructions(&self) -> impl Iterator<Item = &str> {
        let roles = self.history().iter();
        let roles = roles.filter(|item| item["role"] == "system" || item["role"] == "developer");
        let fields = [&self.body["system"], &self.body["instructions"]];
        fields.into_iter().chain(roles.map(|item| &item["content"])).flat_map(texts)
    }

    /// The most that the answer may hold.
    pub(super) fn output_limit(&self) -> u64 {
        self.body[self.output_field()].as_u64().unwrap_or(self.model.max_output_tokens)
    }

    /// The least output that is worth paying for the input.
    pub(super) fn least_output(&self) -> u64 {
        // A thinking budget must be at least 1,024 tokens, and less than the output limit.
        let least = if self.thinking_budget().is_some() { 2048 } else { 256 };
        self.output_limit().min(least)
    }

    pub(super) fn lower_output_limit(&mut self, limit: u64) {
        if limit < self.output_limit() {
            let field = self.output_field();
            self.body[field] = limit.into();
            if self.thinking_budget().is_some_and(|budget| budget >= limit) {
                self.body["thinking"]["budget_tokens"] = (limit / 2).into();
            }
        }
    }

    fn thinking_budget(&self) -> Option<u64> {
        self.body["thinking"]["budget_tokens"].as_u64()
    }

    fn output_field(&self) -> &'static str {
        match self.wire {
            Wire::Messages => "max_tokens",
            Wire::Chat => "max_completion_tokens",
            Wire::Responses => "max_output_tokens",
        }
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of content that is a string or a list of parts.
pub(super) fn texts(content: &Value) -> impl Iterator<Item = &str> {
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts)
}

fn find_model<'a>(
    wire: Wire,
    asked: Option<&Value>,
    models: &'a [Model],
) -> Result<&'a Model, Refusal> {
    let asked = asked.and_then(Value::as_str).unwrap_or_default();
    let on_wire = || models.iter().filter(|model| model.wires.contains(&wire));
    let by_name = || on_wire().find(|model| model.name.as_deref() == Some(asked));
    on_wire().find(|model| model.id == asked).or_else(by_name).ok_or_else(|| {
        let mut allowed: Vec<&str> = on_wire().map(|model| model.id.as_str()).collect();
        allowed.dedup();
        let allowed = if allowed.is_empty() { "none".to_owned() } else { allowed.join(", ") };
        Refusal::Model { asked: excerpt(asked), allowed }
    })
}

fn excerpt(text: &str) -> String {
    text.chars().take(80).flat_map(char::escape_debug).collect()
}

/// A walk over the structure of a conversation. It goes by the names of fields and not by their
/// places, so that it also covers kinds of content that it does not know.
#[derive(Default)]
struct Content {
    media_bytes: u64,
}

impl Content {
    fn field(&mut self, name: &str, value: &Value) -> Result<(), Refusal> {
        // Some servers match names without regard to case, by Unicode's rules.
        if !name.is_ascii() {
            return Err(Refusal::WayOut(format!("the field `{}`", excerpt(name))));
        }
        let name = name.to_ascii_lowercase();
        match (name.as_str(), value) {
            // The agent's own data, which no provider acts on.
            (_, Value::Null) | ("input_schema" | "parameters" | "arguments" | "action", _) => {
                Ok(())
            }
            ("tools", Value::Array(tools)) => tools.iter().try_for_each(check_tool),
            ("tools" | "definition", tool) => check_tool(tool),
            ("file_id" | "file_ids" | "container_id", _) => Err(stored("file")),
            (_, Value::Array(items)) => items.iter().try_for_each(|item| self.field(&name, item)),
            (_, Value::Object(object)) => self.object(&name, object),
            (_, Value::String(text)) => self.text(&name, text),
            _ => Ok(()),
        }
    }

    fn object(&mut self, name: &str, object: &Map<String, Value>) -> Result<(), Refusal> {
        let kind = object.get("type").and_then(Value::as_str).unwrap_or_default();
        if name == "source" && !listed("base64 text content", kind) {
            return Err(Refusal::WayOut(format!("a source of type `{}`", excerpt(kind))));
        }
        if name == "input" && kind.is_empty() && !object.contains_key("role") {
            return Err(stored("item"));
        }
        // OpenRouter adds a suffix to sealed reasoning, which is then no longer base64.
        let is_data = |field: &str| {
            matches!(
                (name, kind, field),
                (_, "tool_use", "input")
                    | ("source", "text", "data")
                    | ("content", "redacted_thinking", "data")
                    | ("reasoning_details", "reasoning.encrypted", "data")
            )
        };
        let mut structure = object.iter().filter(|(field, _)| !is_data(field));
        structure.try_for_each(|(field, value)| self.field(field, value))
    }

    fn text(&mut self, name: &str, text: &str) -> Result<(), Refusal> {
        let is_link = name.ends_with("url") || name.ends_with("uri");
        if is_link || listed("data file_data image image_data audio video", name) {
            let is_base64 = || !is_link && !text.contains([':', '.']);
            if !text.starts_with("data:") && !is_base64() {
                return Err(Refusal::WayOut(format!("a URL in `{name}`; send the content itself")));
            }
            self.media_bytes += text.len() as u64;
        } else if name == "type" && text == "item_reference" {
            return Err(stored("item"));
        } else if name == "type" && is_hosted(text) {
            return Err(server_side(text));
        }
        Ok(())
    }
}

/// Kinds of content, and of forced tool choice, that belong to a provider's own tools.
fn is_hosted(kind: &str) -> bool {
    let families = "mcp web_ server_tool container code_ file_search image_generation";
    families.split(' ').any(|family| kind.starts_with(family))
}

/// Passes only tools that the client runs.
fn check_tool(tool: &Value) -> Result<(), Refusal> {
    let fields = tool.as_object().ok_or_else(|| server_side("unknown"))?;
    // Without a type, a tool is Anthropic's plain kind or some other provider's built-in one.
    if tool["type"].is_null() && !fields.contains_key("input_schema") {
        return Err(server_side(fields.keys().next().map_or("unknown", String::as_str)));
    }
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        if name.eq_ignore_ascii_case("type") {
            let kind = value.as_str().unwrap_or_default();
            let undated = kind.trim_end_matches(|c: char| c.is_ascii_digit());
            let runs_here = listed("custom function namespace local_shell apply_patch", kind)
                || listed("bash_ text_editor_ memory_ computer_", undated)
                || (kind == "tool_search" && tool["execution"] == "client");
            if !runs_here {
                return Err(server_side(kind));
            }
        } else if name.eq_ignore_ascii_case("tools") || !name.is_ascii() {
            Content::default().field(name, value)?;
        }
    }
    Ok(())
}

fn server_side(kind: &str) -> Refusal {
    Refusal::WayOut(format!("the server-side tool `{}`", excerpt(kind)))
}

fn stored(what: &str) -> Refusal {
    Refusal::WayOut(format!("a stored {what}; send the content itself"))
}
