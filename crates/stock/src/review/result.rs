//! What the review agent returns.

use harness_model::pull::Severity;
use serde::Deserialize;

use crate::label_actions::LabelActions;

/// The schema rejects unknown fields. Those left out here, such as `repo`, never steer anything.
#[derive(Debug, Deserialize)]
pub(super) struct ReviewResult {
    pub action: Action,
    pub head_sha: Option<String>,
    #[serde(default)]
    pub body: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
    pub reason: Option<String>,
    pub label_actions: Option<LabelActions>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Action {
    Approve,
    RequestChanges,
    Comment,
    Reject,
    Failure,
}

impl Action {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::RequestChanges => "request-changes",
            Self::Comment => "comment",
            Self::Reject => "reject",
            Self::Failure => "failure",
        }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Finding {
    pub severity: Severity,
    pub category: String,
    pub file: String,
    pub line: Option<u64>,
    pub description: String,
    pub remediation: Option<String>,
    /// What should stand in place of the line.
    pub suggestion: Option<String>,
}

impl Finding {
    pub(super) fn bars_approval(&self) -> bool {
        self.severity >= Severity::High || self.category.eq_ignore_ascii_case("protected-path")
    }
}
