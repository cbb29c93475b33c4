//! The way from a project to the forge that it is read from.

use harness_model::Project;

use crate::{CodeRead, ForgeRead, Result, Servers};

/// The read side of every configured forge: all that an agent's own code is given.
pub trait Readers: Send + Sync {
    fn servers(&self) -> &Servers;
    fn tracker(&self, project: &Project) -> Result<&dyn ForgeRead>;
    /// Fails for a tracker that holds no code.
    fn code(&self, project: &Project) -> Result<&dyn CodeRead>;
}
