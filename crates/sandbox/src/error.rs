//! Why a sandbox did not start.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// This backend cannot enforce the policy here. The other may.
    #[error("{0}")]
    Setup(String),
    /// The sandbox stood, but its command could not be executed.
    #[error("{0}")]
    Command(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) trait Step<T> {
    /// Names the step that failed, as in "cannot {step}".
    fn step(self, step: impl Display) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Setup(format!("cannot {step}: {cause}")))
    }
}
