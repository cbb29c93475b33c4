//! The commands that CI runs, and those that set CI up.

use std::process::ExitCode;

use harness_model::Env;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _env: Env) -> ExitCode {
        match self {}
    }
}
