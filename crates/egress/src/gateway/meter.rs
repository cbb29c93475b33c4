//! Reads what an answer cost from the provider's reports, and estimates what they leave out.

use harness_model::inference::{Model, Wire};
use harness_model::usage::Usage;
use serde_json::{Map, Value};

use super::answer::Event;
use super::screen::{BYTES_PER_TOKEN, Screened, list};

/// Token counts by the price that they are charged at.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tokens {
    pub(super) uncached: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) cache_write_1h: u64,
    pub(super) output: u64,
}

impl Tokens {
    /// As one turn of `model`.
    pub(super) fn priced(self, model: &Model) -> Usage {
        let written = self.cache_write + self.cache_write_1h;
        let input = self.uncached + self.cache_read + written;
        let micro_usd = model.rates(input).map_or(0.0, |rates| {
            self.uncached as f64 * rates.input
                + self.cache_read as f64 * rates.cache_read
                + self.cache_write as f64 * rates.cache_write
                + self.cache_write_1h as f64 * rates.cache_write_1h
                + self.output as f64 * rates.output
        });
        Usage {
            turns: 1,
            input_tokens: input,
            output_tokens: self.output,
            cache_read_tokens: self.cache_read,
            cache_write_tokens: written,
            cost_usd: micro_usd / 1e6,
            ..Usage::default()
        }
    }
}

pub(super) struct Meter<'a> {
    request: &'a Screened,
    /// Counts are cumulative, so each report overwrites the fields that it sets.
    reported: Map<String, Value>,
    /// Whether the report covers all of the output.
    complete: bool,
    output_bytes: u64,
}

impl<'a> Meter<'a> {
    pub(super) fn new(request: &'a Screened) -> Self {
        Self { request, reported: Map::new(), complete: false, output_bytes: 0 }
    }

    pub(super) fn whole(&mut self, body: &str) {
        let answer: Value = serde_json::from_str(body).unwrap_or_default();
        self.output_bytes = body.len() as u64;
        self.complete = self.report(&answer["usage"]) || self.request.output_limit() == 0;
    }

    /// Returns whether this is the stream's last event.
    pub(super) fn event(&mut self, event: &Event) -> bool {
        let data: Value = serde_json::from_str(&event.data).unwrap_or_default();
        let choices = list(&data["choices"]).iter().map(|choice| text_bytes(&choice["delta"]));
        let bytes = text_bytes(&data["delta"]) + choices.sum::<u64>();
        self.output_bytes += bytes;
        self.report(&data["message"]["usage"]);
        let reported = self.report(&data["usage"]) || self.report(&data["response"]["usage"]);
        self.complete = reported || (self.complete && bytes == 0);
        let ends = ["message_stop", "response.completed", "response.incomplete", "response.failed"];
        event.data == Event::DONE || ends.iter().any(|end| data["type"] == *end)
    }

    fn report(&mut self, usage: &Value) -> bool {
        let Some(fields) = usage.as_object() else { return false };
        let set = fields.iter().filter(|(_, value)| !value.is_null());
        self.reported.extend(set.map(|(name, value)| (name.clone(), value.clone())));
        count(&usage["output_tokens"]) + count(&usage["completion_tokens"]) > 0
    }

    fn tokens(&self, report: &Value) -> Tokens {
        match self.request.wire {
            Wire::Messages => anthropic(report),
            Wire::Chat => openai(report, "prompt_tokens", "completion_tokens"),
            Wire::Responses => openai(report, "input_tokens", "output_tokens"),
        }
    }

    /// The input by the provider's own count, once that is final.
    pub(super) fn reported_input(&self) -> Option<u64> {
        let tokens = self.tokens(&Value::Object(self.reported.clone()));
        self.complete.then(|| tokens.priced(&self.request.model).input_tokens)
    }

    pub(super) fn usage(&self) -> Usage {
        let report = Value::Object(self.reported.clone());
        let mut tokens = self.tokens(&report);
        if tokens.priced(&self.request.model).input_tokens == 0 {
            tokens.uncached = self.request.input_tokens;
        }
        if !self.complete {
            tokens.output = tokens.output.max(self.output_bytes.div_ceil(BYTES_PER_TOKEN));
        }
        let mut usage = tokens.priced(&self.request.model);
        // OpenRouter says what it charged.
        if let Some(charged) = report["cost"].as_f64().filter(|charged| *charged > 0.0) {
            let is_known = !self.request.model.price_is_assumed;
            usage.cost_usd = if is_known { usage.cost_usd.max(charged) } else { charged };
        }
        usage
    }
}

/// Capped, so that no sum of a server's figures can overflow.
fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default().min(u32::MAX.into())
}

/// Here `input_tokens` leaves out the cache, and the totals leave out server-side compaction.
fn anthropic(report: &Value) -> Tokens {
    let compactions =
        list(&report["iterations"]).iter().filter(|step| step["type"] == "compaction");
    let mut tokens = Tokens::default();
    for step in compactions.chain([report]) {
        let for_an_hour = count(&step["cache_creation"]["ephemeral_1h_input_tokens"]);
        tokens.uncached += count(&step["input_tokens"]);
        tokens.cache_read += count(&step["cache_read_input_tokens"]);
        tokens.cache_write +=
            count(&step["cache_creation_input_tokens"]).saturating_sub(for_an_hour);
        tokens.cache_write_1h += for_an_hour;
        tokens.output += count(&step["output_tokens"]);
    }
    tokens
}

/// Here the input count includes the cache.
fn openai(report: &Value, input: &str, output: &str) -> Tokens {
    let details = &report[format!("{input}_details")];
    let cache_read = count(&details["cached_tokens"]);
    let cache_write = count(&details["cache_write_tokens"]);
    let beyond_input = count(&report["total_tokens"]).saturating_sub(count(&report[input]));
    Tokens {
        uncached: count(&report[input]).saturating_sub(cache_read + cache_write),
        cache_read,
        cache_write,
        cache_write_1h: 0,
        // Gemini counts thinking in the total alone.
        output: count(&report[output]).max(beyond_input),
    }
}

/// The length of what the model wrote in a delta.
fn text_bytes(delta: &Value) -> u64 {
    match delta {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| !matches!(name.as_str(), "type" | "role" | "id" | "signature"))
            .map(|(_, value)| text_bytes(value))
            .sum(),
        _ => 0,
    }
}
