//! The flags that more than one command takes.

use std::path::{Path, PathBuf};

use harness_engine::Options;
use harness_model::Error;
use harness_model::agent::{Effort, RuntimeKind};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::sandbox::Choice;

/// Where the configuration, the code and the local forge are.
#[derive(clap::Args)]
pub(crate) struct Places {
    /// A checkout to copy from [default: the current one if it is the target's, else a fetch]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Trusted configuration, in place of the default branch's .harness
    #[arg(long, short, value_name = "DIR")]
    config: Option<PathBuf>,
    /// Take remote configuration from the cache alone
    #[arg(long)]
    offline: bool,
    /// The folder of the local forge [default: $HARNESS_LOCAL_FORGE]
    #[arg(long, value_name = "DIR")]
    pub(crate) local_forge: Option<PathBuf>,
}

impl Places {
    pub(super) fn as_flags(&self) -> String {
        let given = [("config", &self.config), ("local-forge", &self.local_forge)];
        let flag = |(name, dir): (_, &Option<PathBuf>)| {
            Some(format!(
                " --{name} {}",
                harness_model::text::shell_word(&dir.as_ref()?.to_string_lossy())
            ))
        };
        given.into_iter().filter_map(flag).collect()
    }

    pub(crate) fn options(&self) -> Options {
        let (repo, config) = (self.repo.clone(), self.config.clone());
        Options { repo, config, offline: self.offline, ..Options::default() }
    }
}

/// How the agent phase runs.
#[derive(clap::Args)]
#[command(next_help_heading = "Agent")]
pub(crate) struct AgentFlags {
    /// builtin, claude, pi, opencode, codex or command
    #[arg(long, value_parser = word::<RuntimeKind>)]
    runtime: Option<RuntimeKind>,
    /// The model [default: that of the provider whose key is set]
    #[arg(long, short, value_name = "PROVIDER/ID")]
    model: Option<String>,
    /// How hard the model thinks: low, medium, high, xhigh or max
    #[arg(long, value_parser = word::<Effort>)]
    effort: Option<Effort>,
    /// For runtime `command`: run by `sh -c` inside the sandbox, in the repository
    #[arg(long, value_name = "SHELL")]
    command: Option<String>,
    /// The most model requests, over all attempts and sub-agents
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_turns: Option<u64>,
    /// The most to spend, over all attempts and sub-agents
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Play a script in place of a model
    #[arg(long, value_name = "FILE", group = "traffic")]
    script: Option<PathBuf>,
    /// Save the model's answers, with no secret
    #[arg(long, value_name = "FILE", group = "traffic")]
    record: Option<PathBuf>,
    /// Answer from a recording, with no key or network
    #[arg(long, value_name = "FILE", group = "traffic")]
    replay: Option<PathBuf>,
    /// The sandbox; auto takes the first that works
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    backend: Choice,
}

impl AgentFlags {
    pub(crate) fn over(self, options: Options) -> Result<Options, Error> {
        let Self {
            runtime,
            model,
            effort,
            command,
            max_turns,
            max_cost,
            script,
            record,
            replay,
            backend,
        } = self;
        if command.is_some() && runtime.is_some_and(|runtime| runtime != RuntimeKind::Command) {
            return Err(Error::usage(
                "--command is for `--runtime command`; leave one of them out",
            ));
        }
        let models =
            harness_engine::model_mode(script.as_deref(), record.as_deref(), replay.as_deref())?;
        let backend = backend.pinned();
        let result = options.result.as_deref().map(readable).transpose()?;
        Ok(Options {
            runtime,
            model,
            effort,
            command,
            result,
            max_turns,
            max_cost,
            models,
            backend,
            ..options
        })
    }
}

/// A mistyped path is the user's mistake and no failure of the agent's, so the forge is not told.
fn readable(result: &Path) -> Result<PathBuf, Error> {
    let find = || {
        let path = result.canonicalize()?;
        if !path.is_file() {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        std::fs::File::open(&path).map(|_| path)
    };
    find().map_err(|error| {
        Error::Usage(format!("--result {}: {error}; give a file of JSON", result.display()))
    })
}

pub(crate) fn word<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.trim().to_lowercase().into_deserializer())
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .ok_or("expected an amount above zero, such as 2.50")
}
