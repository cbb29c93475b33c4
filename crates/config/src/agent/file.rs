//! The keys of a harness file.

use std::collections::BTreeMap;

use harness_model::agent::{Effort, RuntimeKind};
use harness_model::effect::EffectKind;
use harness_model::grant::Allowance;
use harness_model::usage::Budget;
use serde::Deserialize;

use crate::yaml::{Located, Node};

pub(super) type Text = Located<String>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HarnessFile {
    pub base: Option<Text>,
    /// Keys whose inherited value is dropped, not merged.
    pub replace: Vec<Text>,
    pub forge: BTreeMap<Forge, Node>,

    pub agent: Option<Text>,
    pub description: Option<String>,
    pub stock: Option<String>,
    pub schema: Option<Text>,
    pub trigger: Option<Text>,

    pub runtime: Option<Located<RuntimeKind>>,
    pub command: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub tools: Option<Vec<Text>>,
    pub guidance: Vec<Text>,
    pub skills: Vec<Text>,
    pub sub_agents: Vec<Text>,
    pub plugins: Vec<Text>,
    pub mcp: BTreeMap<String, Located<Mcp>>,

    pub policy: Option<Text>,
    pub openshell: OpenShell,
    pub providers: Vec<Text>,
    pub env: Variables,
    pub readonly_repo: bool,

    pub budget: Option<Located<Budget>>,
    pub timeout_minutes: Option<Located<f64>>,
    pub attempts: Option<Located<u32>>,
    pub grant: BTreeMap<EffectKind, Located<Allowance>>,
    pub settings: BTreeMap<String, Located<serde_json::Value>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Forge {
    GitHub,
    GitLab,
    Jira,
    Local,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct OpenShell {
    pub profiles: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Variables {
    pub sandbox: BTreeMap<String, Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Mcp {
    pub url: Option<Text>,
    pub headers: BTreeMap<String, Text>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, Text>,
}
