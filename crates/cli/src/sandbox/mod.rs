//! `harness sandbox` and `harness doctor`.

use std::process::ExitCode;

use harness_model::Env;
pub(crate) use harness_sandbox::enter_if_requested;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _env: Env) -> ExitCode {
        match self {}
    }
}
