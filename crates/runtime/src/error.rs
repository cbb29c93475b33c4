//! Why a task cannot be launched.

use std::path::PathBuf;

use harness_model::agent::RuntimeKind;

#[derive(Debug, thiserror::Error)]
pub enum PrepareError {
    #[error(
        "runtime command needs a shell line: pass --command, or set `command` in the harness file"
    )]
    NoCommand,
    #[error("runtime {0} needs a model: set a provider's key, such as ANTHROPIC_API_KEY")]
    NoModel(RuntimeKind),
    #[error("runtime {kind} needs `{program}` on PATH: {remedy}, or use --runtime builtin")]
    NotInstalled { kind: RuntimeKind, program: String, remedy: String },
    #[error("{0} leaves the runtime's folder: rename the skill, sub-agent or plugin")]
    BadName(PathBuf),
    #[error("cannot describe the task to the runtime: {0}")]
    Unwritable(#[from] serde_json::Error),
}
