//! Arguments and printing.

mod dispatch;
mod eval;
mod inside;
mod new;
mod package;
mod read;
mod record;
mod run;
mod sandbox;
mod session;
mod summary;
mod terminal;
mod validate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use harness_model::Env;

/// Run coding agents on issues and pull requests without trusting them.
#[derive(Parser)]
#[command(name = "harness", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Run(run::Command),
    #[command(flatten)]
    Record(record::Command),
    #[command(flatten)]
    Dispatch(dispatch::Command),
    #[command(flatten)]
    Sandbox(sandbox::Command),
    #[command(flatten)]
    Validate(validate::Command),
    /// Write files to start from
    #[command(subcommand)]
    New(new::Command),
    /// Run agents on cases with known answers, and judge what they do
    Eval(Box<eval::Eval>),
    #[command(flatten)]
    Package(package::Command),
    /// Read the forge, from inside an agent's sandbox
    Read(read::Read),
    #[command(flatten)]
    Inside(inside::Command),
}

fn main() -> ExitCode {
    if let Some(status) = sandbox::enter_if_requested() {
        return status;
    }
    let text = |value: std::ffi::OsString| value.into_string().ok();
    let env: Env =
        std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect();
    match Cli::try_parse().unwrap_or_else(|error| refuse(&error)).command {
        Command::Run(command) => command.run(env),
        Command::Eval(command) => command.run(env),
        Command::Record(command) => command.run(env),
        Command::Package(command) => command.run(&env),
        Command::New(command) => command.run(&env),
        Command::Read(command) => command.run(&env),
        Command::Dispatch(command) => command.run(env),
        Command::Sandbox(command) => command.run(env),
        Command::Validate(command) => command.run(env),
        Command::Inside(command) => command.run(env),
    }
}

/// A script that asked for JSON gets its object even for a command line that cannot be read.
fn refuse(error: &clap::Error) -> ! {
    let mut ours = std::env::args_os().take_while(|argument| argument != "--");
    if error.use_stderr() && ours.any(|argument| argument == "--json") {
        let message = error.to_string();
        let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        summary::print_json(&harness_engine::Report::from_error(&harness_engine::Error::usage(
            cause,
        )));
    }
    error.exit()
}
