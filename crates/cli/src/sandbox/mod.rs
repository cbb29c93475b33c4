//! `harness sandbox` and `harness doctor`.

use std::process::ExitCode;

use harness_model::Env;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _env: Env) -> ExitCode {
        match self {}
    }
}

/// Runs the sandbox's own set-up when this process was started for that.
pub(crate) fn enter_if_requested() -> Option<ExitCode> {
    None
}
