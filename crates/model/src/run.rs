//! How far a run may go, and how it ended.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Write,
    /// An agent's own preview: nothing reaches the forge, but the team is told.
    Preview,
    /// Nothing is written, and a later CI job applies the run directory.
    ApplyLater,
    DryRun,
}

impl Mode {
    pub fn dry_run_if(dry_run: bool) -> Self {
        if dry_run { Self::DryRun } else { Self::Write }
    }

    pub fn writes(self) -> bool {
        self == Self::Write
    }

    pub fn notifies(self) -> bool {
        matches!(self, Self::Write | Self::Preview)
    }

    /// Whether a user's script that prepares the run may start, although it could write.
    pub fn runs_scripts(self) -> bool {
        matches!(self, Self::Write | Self::ApplyLater)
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
