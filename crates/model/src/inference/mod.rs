//! Model providers, wire formats and prices.

mod provider;
mod script;

pub use provider::{Auth, AwsKeys, AwsRole, Hosting, Inference, Model, Provider, Rates};
pub use script::{Call, Part, Script, Turn};
use serde::{Deserialize, Serialize};

/// On every answer from the gateway: about how many more requests of this size the budget allows.
pub const TURNS_LEFT_HEADER: &str = "x-harness-turns-left";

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
}

impl ModelAccess {
    /// Where to post a request.
    pub fn url(&self) -> String {
        format!("{}/v1{}", self.base_url, self.wire.path())
    }
}
