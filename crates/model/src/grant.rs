//! What an agent's plan may do. Whatever is not granted is refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::effect::EffectKind;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Grant(pub BTreeMap<EffectKind, Allowance>);

/// The limits on one kind of effect.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allowance {
    /// How many of them one run may make.
    pub max: Option<u32>,
    /// Globs for what the effect names: labels, users, branches, verdicts, fields or workflows.
    pub allowed: Option<Vec<String>>,
    /// Globs that win over `allowed`.
    pub denied: Vec<String>,
    /// The effect may act on any item of the target's project, not only the target.
    pub any_item: bool,
    /// For `push`: globs for CI definitions and configuration that the commits may change.
    pub protected_paths: Vec<String>,
}
