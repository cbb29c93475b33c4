//! Why a run's work did not reach the forge.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::mask::Masker;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(deny_unknown_fields)]
#[error("{category}: {}", self.detail())]
pub struct Failure {
    pub category: Category,
    detail: String,
}

impl Failure {
    /// What anyone may read. It may hold the output of the repository's own programs.
    pub fn detail(&self) -> &str {
        if self.is_redacted() { "a commit holds a secret" } else { &self.detail }
    }

    /// Even the place of a secret helps someone who is looking for it.
    pub fn is_redacted(&self) -> bool {
        self.category == Category::SecretScan
    }

    pub fn is_failed_check(&self) -> bool {
        matches!(self.category, Category::ChecksFailed | Category::PreCommitBlocked)
    }

    /// For whoever ran the command, and never for the forge.
    pub fn unredacted(&self) -> &str {
        &self.detail
    }

    pub fn masked(&self, masker: &Masker) -> Self {
        self.category.because(masker.mask(&self.detail))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    SecretScan,
    SignedOffBy,
    ClosesOtherIssue,
    ProtectedPath,
    SignedCommits,
    RoundCap,
    PreCommitBlocked,
    ChecksFailed,
    UnfinishedWork,
    ContentFilter,
    InvalidCommits,
    BranchValidation,
    BranchCollision,
    BranchNamespaceViolation,
    BranchMismatch,
    PushWorkflowPermission,
    PushRejected,
    PushFailed,
    PrCreationFailed,
    ApiError,
    SetupError,
    ProcessOutputFailed,
    PostScriptError,
    AgentError,
    ModelError,
    BudgetSpent,
    TimedOut,
    Stopped,
    RunFailed,
}

impl Category {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { category: self, detail: detail.into() }
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
