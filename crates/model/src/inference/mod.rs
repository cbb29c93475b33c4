//! Model providers, wire formats and prices.

mod errors;
mod provider;
mod script;

pub use errors::{is_out_of_credit, policy_code, speaks_of_length};
pub use provider::{Auth, AwsKeys, AwsRole, Hosting, Inference, Model, Provider, Rates};
pub use script::{Call, Part, Script, Turn};
use serde::{Deserialize, Serialize};

/// On every answer from the gateway: about how many more requests of this size the budget allows.
pub const TURNS_LEFT_HEADER: &str = "x-harness-turns-left";

/// On a request in a replay: say whether the recording answers it, and do no more.
pub const IS_RECORDED_HEADER: &str = "x-harness-is-recorded";

/// How long the gateway waits for a provider that sends nothing. A model may think this long.
pub const SILENCE: std::time::Duration = std::time::Duration::from_secs(600);

/// What a sandbox holds in place of a model key.
pub const PLACEHOLDER_KEY: &str = "harness-placeholder-model-key";

/// A request and response format that the gateway accepts from a sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
}

impl Wire {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Responses, Self::Chat];

    /// What follows `/v1` in a request's path.
    pub fn path(self) -> &'static str {
        match self {
            Self::Messages => "/messages",
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
        }
    }
}

impl std::fmt::Display for Wire {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// How a model is asked to think.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    /// It is not known to take any setting.
    #[default]
    None,
    /// `thinking: {type: adaptive}` with `output_config.effort`.
    Adaptive,
    /// `thinking: {type: enabled, budget_tokens}`, and no effort.
    Budget,
    /// OpenAI's `reasoning.effort` or `reasoning_effort`.
    Reasoning,
}

/// What a runtime needs to call one model. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelAccess {
    pub provider: String,
    /// The `model` of a request.
    pub id: String,
    pub wire: Wire,
    /// As seen inside the sandbox, without `/v1` or a trailing slash.
    pub base_url: String,
    /// A placeholder.
    pub key: String,
    pub context_tokens: u64,
    pub max_output_tokens: u64,
    pub thinking: Thinking,
    pub compact_at: Option<u64>,
    pub cache_seconds: Option<u64>,
    /// A request of this run has been answered, so the address and the key are right.
    pub has_answered: bool,
    /// The answers come from a recording.
    pub is_replayed: bool,
    pub fallback: Option<Box<Self>>,
}

impl ModelAccess {
    /// Where to post a request.
    pub fn url(&self) -> String {
        format!("{}/v1{}", self.base_url, self.wire.path())
    }
}
