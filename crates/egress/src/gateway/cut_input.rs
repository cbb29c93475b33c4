//! Notices that a server has cut a request down to its context without a word, as Ollama does.
//!
//! No tokeniser joins two words into one token, so a request takes at least a token a word.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use serde_json::Value;

use super::lock;
use super::screen::Screened;

/// A smaller count is of a request that fits any context, or is no true count.
const LEAST_CONTEXT: u64 = 1024;

#[derive(Default)]
pub(super) struct InputCounts {
    /// By a conversation's digest: how many more tokens than words it took.
    surplus: Mutex<HashMap<u64, u64>>,
}

impl InputCounts {
    /// Why the run must end, if the `reported` input tokens cannot be all of `request`.
    pub(super) fn check(
        &self,
        request: &Screened,
        reported: u64,
        is_ollama: bool,
    ) -> Result<(), String> {
        // A prompt that was cut to length fills a context, whose size is a power of two.
        let is_full = (reported.saturating_sub(1)..=reported + 1).any(u64::is_power_of_two);
        if reported < LEAST_CONTEXT || !(is_ollama || is_full) {
            return Ok(());
        }
        let mut surplus = lock(&self.surplus);
        let (mut text, mut earlier) = (Text::default(), 0);
        text.add(&request.body["system"]);
        text.add(&request.body["instructions"]);
        for item in request.history() {
            text.add(item);
            earlier = surplus.get(&text.digest.finish()).copied().unwrap_or(earlier);
        }
        let least = text.words + earlier.saturating_sub(text.thinking_bytes);
        if reported >= least && !(is_ollama && is_full && request.input_tokens > reported) {
            surplus.insert(text.digest.finish(), reported - text.words);
            return Ok(());
        }
        let (provider, id) = (&request.model.provider, &request.model.id);
        Err(format!(
            "{provider} read only {reported} tokens of a longer request, so the model has not seen \
             all of its task; give the server a larger context (for Ollama, start it with \
             OLLAMA_CONTEXT_LENGTH=65536), and state that size as the `context` of \
             `{provider}/{id}` in providers/prices/"
        ))
    }
}

/// What every server puts before its model.
#[derive(Default)]
struct Text {
    digest: DefaultHasher,
    words: u64,
    /// A server may rightly leave out earlier thinking.
    thinking_bytes: u64,
}

impl Text {
    fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                text.hash(&mut self.digest);
                let is_word = |word: &&str| word.contains(char::is_alphanumeric);
                self.words += text.split_whitespace().filter(is_word).count() as u64;
            }
            Value::Array(parts) => parts.iter().for_each(|part| self.add(part)),
            Value::Object(_) if value["type"] == "thinking" || value["type"] == "reasoning" => {
                self.thinking_bytes += value.to_string().len() as u64;
            }
            Value::Object(_) => {
                ["content", "text", "output"].into_iter().for_each(|name| self.add(&value[name]));
                let thinking = ["reasoning", "reasoning_content"].map(|name| value[name].as_str());
                self.thinking_bytes +=
                    thinking.iter().flatten().map(|t| t.len() as u64).sum::<u64>();
            }
            _ => {}
        }
    }
}
