//! What a run did: the object that `--json` prints and the run directory keeps.

use std::path::PathBuf;

use harness_model::plan::Step;
use harness_model::usage::Usage;
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub status: Status,
    /// Why the run failed or was skipped; otherwise its outcome.
    pub reason: Option<String>,
    pub agent: Option<String>,
    /// The target's web address.
    pub target: Option<String>,
    /// The verdict in a word.
    pub outcome: Option<String>,
    pub run_dir: Option<PathBuf>,
    /// What was written or, in a dry run, what would be.
    pub effects: Vec<EffectRecord>,
    pub warnings: Vec<String>,
    pub model: Option<String>,
    pub usage: Usage,
    /// `None` when no sandbox started.
    pub sandbox: Option<SandboxRecord>,
    pub timings: Timings,
    /// The failure lies in the command line or the configuration.
    #[serde(skip)]
    pub misused: bool,
}

impl Report {
    pub fn from_error(error: &Error) -> Self {
        let mut report = Self::default();
        report.fail(error);
        report
    }

    pub fn fail(&mut self, error: &Error) {
        self.status = Status::Failed;
        self.reason = Some(error.to_string());
        self.misused = matches!(error, Error::Usage(_));
    }

    pub fn exit_status(&self) -> u8 {
        match (self.status, self.misused) {
            (Status::Failed, true) => 2,
            (Status::Failed, false) => 1,
            _ => 0,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Done,
    Planned,
    NoChange,
    Skipped,
    #[default]
    Failed,
}

#[derive(Debug, Clone, Serialize)]
pub struct EffectRecord {
    #[serde(flatten)]
    pub step: Step,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The issue or pull request that it created.
    #[serde(skip)]
    pub created: Option<harness_model::Item>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SandboxRecord {
    #[serde(flatten)]
    pub enforcement: harness_jail::Enforcement,
    pub refusals: Vec<harness_egress::proxy::Refusal>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Timings {
    pub pre_ms: u64,
    pub agent_ms: u64,
    pub post_ms: u64,
    pub total_ms: u64,
}
