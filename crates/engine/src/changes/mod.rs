//! An agent's commits, from its sandbox to the forge.
//!
//! They leave the sandbox as a pack of objects and are only ever read in a clean bare repository.
//! The post phase believes nothing that the agent phase concluded about them.

mod check;
mod collect;
mod commands;
mod export;
mod history;
mod inspect;
mod own_scan;
mod push;
mod stored;

use std::path::Path;

use harness_forge::{ForgeError, Readers};
use harness_model::Env;
use harness_model::agent::AgentDef;
use harness_model::change::{Category, Failure};
use harness_model::job::{Job, Scope};
use harness_model::mask::Masker;

use crate::git::{GitError, Source};

pub use check::check;
pub(crate) use check::{Footing, check_from, for_script};
pub use collect::collect;
pub(crate) use commands::first_line;
pub use commands::{Ran, run as run_command, run_commands, set_up};
pub use own_scan::scan_own_work;
pub use push::{Pushed, push};
pub use stored::{FOR_APPLY, present, resume};

/// What work on a run's commits needs.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub env: &'a Env,
    pub def: &'a AgentDef,
    pub job: &'a Job,
    pub scope: &'a Scope,
    pub source: &'a Source,
    pub forges: &'a dyn Readers,
    pub masker: &'a Masker,
    /// The run directory.
    pub dir: &'a Path,
}

impl Bench<'_> {
    fn masked(&self, failure: Failure) -> Failure {
        failure.category.because(self.masker.mask(&failure.detail))
    }
}

type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<GitError> for Failure {
    fn from(error: GitError) -> Self {
        Category::PostScriptError.because(error.to_string())
    }
}

fn invalid(detail: impl ToString) -> Failure {
    Category::InvalidCommits.because(detail.to_string())
}

fn unreachable_forge(error: ForgeError) -> Failure {
    Category::ApiError.because(error.to_string())
}
