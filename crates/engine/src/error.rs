//! Why a run stopped, told apart by who must act.

use std::io;
use std::path::Path;

use harness_config::Diagnostics;
use harness_forge::ForgeError;
use harness_model::change::{Category, Failure};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command line, the environment or the configuration must change. Exit status 2.
    #[error("{0}")]
    Usage(String),
    /// The run was sound and did not succeed. Exit status 1.
    #[error("{}", .0.detail)]
    Failed(Failure),
}

impl Error {
    pub fn usage(cause: impl ToString) -> Self {
        Self::Usage(cause.to_string())
    }

    pub fn failed(cause: impl ToString) -> Self {
        Category::PostScriptError.because(cause.to_string()).into()
    }

    pub(crate) fn stopped() -> Self {
        Self::failed("the run was told to stop; its work so far is in the run directory")
    }

    pub(crate) fn stopped_early() -> Self {
        Self::failed("the run was told to stop before it began; start it again")
    }

    pub(crate) fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let full =
            matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let remedy = if full { "; free some space and try again" } else { "" };
        Self::failed(format!("cannot {action} {}: {cause}{remedy}", path.display()))
    }

    pub(crate) fn as_failure(&self) -> Failure {
        match self {
            Self::Usage(cause) => Category::SetupError.because(cause),
            Self::Failed(failure) => failure.clone(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<ForgeError> for Error {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Setup(cause) => Self::Usage(cause),
            other => Category::ApiError.because(other.to_string()).into(),
        }
    }
}

impl From<harness_stock::Error> for Error {
    fn from(error: harness_stock::Error) -> Self {
        match error {
            harness_stock::Error::Usage(cause) => Self::Usage(cause),
            harness_stock::Error::Failed(cause) => Self::failed(cause),
            harness_stock::Error::Forge(error) => error.into(),
        }
    }
}

impl From<Diagnostics> for Error {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::usage(diagnostics)
    }
}

impl From<crate::git::GitError> for Error {
    fn from(error: crate::git::GitError) -> Self {
        match error {
            crate::git::GitError::NoCheckout(_) => Self::usage(error),
            _ => Category::SetupError.because(error.to_string()).into(),
        }
    }
}

impl From<harness_jail::JailError> for Error {
    fn from(error: harness_jail::JailError) -> Self {
        Category::SetupError.because(error.to_string()).into()
    }
}
