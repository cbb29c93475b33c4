//! The commands that run inside the sandbox.

use std::process::ExitCode;

use harness_model::Env;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _env: Env) -> ExitCode {
        match self {}
    }
}
