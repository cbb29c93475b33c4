//! Why a run stopped, told apart by who must act.

use std::io;
use std::path::Path;

use crate::failure::{Category, Failure};

/// Its text may be posted: a [`Failure`] leaves out what must not be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The command line, the environment or the configuration must change. Exit status 2.
    #[error("{0}")]
    Usage(String),
    /// The run was sound and did not succeed. Exit status 1.
    #[error("{}", .0.detail())]
    Failed(Failure),
    /// A rule forbids the work. Exit status 1.
    #[error("{0}")]
    Refused(Failure),
    /// The work is no longer wanted. Exit status 0.
    #[error("{0}")]
    StoodDown(String),
}

impl Error {
    pub fn usage(cause: impl ToString) -> Self {
        Self::Usage(cause.to_string())
    }

    pub fn failed(cause: impl ToString) -> Self {
        Category::RunFailed.because(cause.to_string()).into()
    }

    pub fn stopped() -> Self {
        Category::Stopped
            .because("the run was told to stop; its work so far is in the run directory")
            .into()
    }

    pub fn stopped_early() -> Self {
        Category::Stopped.because("the run was told to stop before it began; start it again").into()
    }

    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let full =
            matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let remedy = if full { "; free some space and try again" } else { "" };
        Self::failed(format!("cannot {action} {}: {cause}{remedy}", path.display()))
    }

    pub fn as_failure(&self) -> Failure {
        match self {
            Self::Usage(cause) | Self::StoodDown(cause) => Category::SetupError.because(cause),
            Self::Failed(failure) | Self::Refused(failure) => failure.clone(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
