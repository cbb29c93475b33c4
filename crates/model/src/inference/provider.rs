//! The models of one run and how to reach them. These values stay outside the sandbox.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::{Thinking, Wire};
use crate::Secret;

#[derive(Debug, Clone, Default)]
pub struct Inference {
    /// The agent's own model comes first.
    pub models: Vec<(Model, Provider)>,
}

impl Inference {
    /// Every credential, for masking.
    pub fn secrets(&self) -> Vec<Secret> {
        self.models.iter().flat_map(|(_, provider)| provider.secrets()).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// As the agent's files spell it: an alias, an id or `provider/id`. `None` is the default.
    pub name: Option<String>,
    pub provider: String,
    pub id: String,
    /// Those that both the provider and the runtime speak, best first. Never empty.
    pub wires: Vec<Wire>,
    pub context_tokens: u64,
    pub max_output_tokens: u64,
    pub thinking: Thinking,
    /// Prices by the input size above which they apply.
    pub prices: Vec<(u64, Rates)>,
    /// It has no listed price, and `prices` is a cautious guess.
    #[serde(default)]
    pub price_is_assumed: bool,
    /// The tokens at which a conversation is summarised, if that is before the context is full. A
    /// recording holds it, so that a replay summarises at the same places.
    pub compact_at: Option<u64>,
    /// How long the provider keeps an unused prompt in its cache.
    pub cache_seconds: Option<u64>,
}

impl Model {
    /// For a model that nothing is known about.
    pub const DEFAULT_CONTEXT_TOKENS: u64 = 128_000;
    pub const DEFAULT_OUTPUT_TOKENS: u64 = 16_384;

    pub fn is_unpriced(&self) -> bool {
        self.price_is_assumed || self.prices.is_empty()
    }

    pub fn rates(&self, input_tokens: u64) -> Option<Rates> {
        let tier = self.prices.iter().rfind(|(above, _)| input_tokens > *above);
        tier.or(self.prices.first()).map(|(_, rates)| *rates)
    }
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub cache_write_1h: f64,
}

#[derive(Debug, Clone)]
pub struct Provider {
    pub name: String,
    pub hosting: Hosting,
    /// What a wire's path is appended to.
    pub base_url: Url,
    pub auth: Auth,
    /// The variable that the credential came from, or would come from.
    pub key_variable: String,
    /// Sent with every request. A company gateway may take its own key in one.
    pub headers: BTreeMap<String, Secret>,
    /// Request fields that this server knows by another name, or not at all (`None`).
    pub rename: BTreeMap<String, Option<String>>,
    /// How the names of the Anthropic betas that it accepts begin. `None` accepts all.
    pub betas: Option<Vec<String>>,
}

impl Provider {
    pub fn secrets(&self) -> Vec<Secret> {
        let mut secrets: Vec<Secret> = self.headers.values().cloned().collect();
        match &self.auth {
            Auth::None | Auth::AwsRole(_) => {}
            Auth::Bearer(key) | Auth::Header { key, .. } => secrets.push(key.clone()),
            Auth::Google(file) => {
                let file: Value = serde_json::from_str(file.expose()).unwrap_or_default();
                for part in [&file, &file["source_credentials"]] {
                    let fields = ["private_key", "refresh_token", "client_secret"];
                    secrets.extend(fields.iter().filter_map(|f| part[f].as_str()).map(Secret::new));
                }
            }
            Auth::Aws(keys) => {
                secrets.push(keys.secret.clone());
                secrets.extend(keys.session_token.clone());
            }
        }
        secrets
    }
}

/// How a provider wraps the wire format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hosting {
    #[default]
    Plain,
    Vertex,
    Bedrock,
}

#[derive(Debug, Clone)]
pub enum Auth {
    None,
    Bearer(Secret),
    Header {
        name: String,
        key: Secret,
    },
    /// The text of a Google credentials file.
    Google(Secret),
    Aws(AwsKeys),
    AwsRole(AwsRole),
}

#[derive(Debug, Clone)]
pub struct AwsKeys {
    pub region: String,
    pub id: String,
    pub secret: Secret,
    pub session_token: Option<Secret>,
}

/// A role that a web identity, such as a CI job's, may take on.
#[derive(Debug, Clone)]
pub struct AwsRole {
    pub region: String,
    pub arn: String,
    pub session_name: String,
    /// Read for each exchange, since the platform may rotate the token in it.
    pub token_file: PathBuf,
    pub token_service: Url,
}
