//! Arguments and printing.

mod dispatch;
mod eval;
mod inside;
mod new;
mod package;
mod prove;
mod read;
mod record;
mod repository;
mod run;
mod sandbox;
mod session;
mod summary;
mod terminal;
mod validate;
mod workflow;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use harness_config::read_env_file;
use harness_model::{Env, Error};
use harness_record::Report;

/// The commands that nearly always build a sandbox.
const SANDBOXED: [&str; 4] = ["run", "prove", "sandbox", "doctor"];

/// Run coding agents on issues and pull requests without trusting them.
#[derive(Parser)]
#[command(name = "harness", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Set the variables in a file of NAME=value lines first; a later file wins
    #[arg(long, global = true, value_name = "FILE", help_heading = "Environment")]
    env_file: Vec<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Run(run::Command),
    #[command(flatten)]
    Prove(prove::Command),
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
    if std::env::args_os().nth(1).is_some_and(|name| SANDBOXED.iter().any(|it| name == *it)) {
        sandbox::fork_first_keeper();
    }
    let text = |value: std::ffi::OsString| value.into_string().ok();
    let mut env: Env =
        std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect();
    if let Some(status) = inside::run_if_renamed(&env) {
        return status;
    }
    let Cli { command, env_file } = Cli::try_parse().unwrap_or_else(|error| refuse(&error));
    if let Err(faults) = env_file.iter().try_for_each(|path| read_env_file(path, &mut env)) {
        return summary::print(&Report::from_error(&faults.into()), wants_json());
    }
    match command {
        Command::Run(command) => command.run(env),
        Command::Prove(command) => command.run(env),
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

fn wants_json() -> bool {
    std::env::args_os().take_while(|argument| argument != "--").any(|argument| argument == "--json")
}

/// A script that asked for JSON gets its object even for a command line that cannot be read.
fn refuse(error: &clap::Error) -> ! {
    if error.use_stderr() && wants_json() {
        let message = error.to_string();
        let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        summary::print_json(&Report::from_error(&Error::usage(cause)));
    }
    error.exit()
}
