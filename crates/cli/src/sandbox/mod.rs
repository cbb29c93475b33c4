//! `harness sandbox` and `harness doctor`.
#![allow(clippy::print_stdout, clippy::print_stderr, reason = "this is where results are printed")]

mod doctor;
mod git;
mod project;
mod tree;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use harness_jail::{Backend, Ending, Finished, Io, Jail};
use harness_model::Env;
use harness_model::policy::Policy;
pub(crate) use harness_sandbox::{enter_if_requested, fork_first_keeper};
use tokio::signal::unix::{SignalKind, signal};

const BAD_USAGE: u8 = 2;
const TIMED_OUT: u8 = 124;
const NOT_STARTED: u8 = 125;
const KILLED: u8 = 137;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a command in a sandbox
    Sandbox(Arguments),
    /// Show which sandbox this machine gets, and what it enforces
    Doctor(doctor::Arguments),
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What the command may touch [default: system folders, the working directory, no network]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Open a profile's endpoints: a file, or a stock name such as package-registries
    #[arg(long, value_name = "FILE")]
    profile: Vec<PathBuf>,
    /// Attach a provider, whose credentials become placeholders inside
    #[arg(long, value_name = "FILE")]
    provider: Vec<PathBuf>,
    /// The working directory, which is written in place
    #[arg(long, value_name = "DIR", default_value = ".", value_parser = folder)]
    workdir: PathBuf,
    /// How to confine it; auto takes the first that works
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    backend: Choice,
    /// End the command after this long, with status 124
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Append each allowed and refused request to this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// Start with no downloaded packages, and keep none
    #[arg(long)]
    no_cache: bool,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Choice {
    Auto,
    Namespaces,
    Landlock,
}

impl Choice {
    pub(crate) fn pinned(self) -> Option<Backend> {
        match self {
            Self::Auto => None,
            Self::Namespaces => Some(Backend::Namespaces),
            Self::Landlock => Some(Backend::Landlock),
        }
    }
}

fn folder(text: &str) -> Result<PathBuf, String> {
    match std::fs::canonicalize(text).map_err(|error| error.to_string())? {
        path if !path.is_dir() => Err("it is not a folder".into()),
        path if path.parent().is_none() => Err("/ cannot be writable; pass --workdir DIR".into()),
        path => Ok(path),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.trim().parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a positive number of seconds")
}

impl Command {
    pub(crate) fn run(self, env: Env) -> ExitCode {
        ExitCode::from(match self {
            Self::Sandbox(arguments) => arguments.run(&env),
            Self::Doctor(arguments) => arguments.run(&env),
        })
    }
}

impl Arguments {
    fn run(self, env: &Env) -> u8 {
        let policy = self.policy.as_deref();
        match harness_config::policy::for_sandbox(env, policy, &self.profile, &self.provider) {
            Ok(policy) => self
                .confine(env, project::with_lock_files(policy, env, &self.workdir))
                .unwrap_or_else(|error| {
                    eprintln!("harness: {error}");
                    NOT_STARTED
                }),
            Err(problems) => {
                eprintln!("{problems}");
                BAD_USAGE
            }
        }
    }

    fn confine(&self, env: &Env, policy: Policy) -> Result<u8, Box<dyn std::error::Error>> {
        let cache = (!self.no_cache).then(|| project::cache(&policy, env, &self.workdir)).flatten();
        let writes = policy.include_workdir
            || policy.read_write.iter().any(|it| it != "/tmp" && self.workdir.starts_with(it));
        let mut jail = Jail::new(env, policy, &self.workdir)?;
        let (note, repositories) = std::sync::mpsc::channel();
        if writes {
            let workdir = self.workdir.clone();
            jail.before_first_command(move || {
                note.send(git::Repositories::below(&workdir)).ok();
                Ok(())
            });
        }
        if let Some(folder) = cache {
            jail.cache(&folder);
        }
        if let Some(backend) = self.backend.pinned() {
            jail.backend(backend);
        }
        if let Some(path) = &self.audit_log {
            jail.audit_log(path);
        }
        harness_runtime::block_on(async {
            // Caught so that refusals are still reported, and the private folders removed.
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut terminate = signal(SignalKind::terminate())?;
            let mut hang_up = signal(SignalKind::hangup())?;
            let mut caught = SignalKind::terminate();
            let cancel = async {
                caught = tokio::select! {
                    _ = interrupt.recv() => SignalKind::interrupt(),
                    _ = hang_up.recv() => SignalKind::hangup(),
                    _ = terminate.recv() => SignalKind::terminate(),
                };
            };
            let finished = jail.run_until(&self.command, self.timeout, Io::Inherit, cancel).await;
            for line in
                repositories.try_iter().flat_map(|before| before.take_back(jail.fixed_path()))
            {
                eprintln!("harness: {line}");
            }
            Ok(report(&finished?, caught))
        })?
    }
}

fn report(finished: &Finished, caught: SignalKind) -> u8 {
    if !finished.refusals.is_empty() {
        eprintln!("{}", harness_jail::summary(&finished.refusals).trim_end());
    }
    let status = match finished.ending {
        Ending::Exited => return finished.status as u8,
        Ending::Cancelled => return 128 + caught.as_raw_value() as u8,
        Ending::TimedOut => TIMED_OUT,
        Ending::Limit(_) => KILLED,
    };
    eprintln!("harness: the command {}", finished.ending);
    status
}
