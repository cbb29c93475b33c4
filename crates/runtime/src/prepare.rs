//! From a task to a launch, by the task's runtime.

use harness_model::Env;
use harness_model::agent::RuntimeKind;

use crate::adapters::{self, claude, codex, opencode, pi};
use crate::brief::Brief;
use crate::{Launch, PrepareError, Task, builtin};

/// Decides everything and writes nothing.
pub fn prepare(task: &Task<'_>, host: &Env) -> Result<Launch, PrepareError> {
    let mut launch = Launch::common(task);
    let mut adapt =
        |package, translate| adapters::prepare(task, host, &mut launch, package, translate);
    match task.kind {
        RuntimeKind::Builtin => builtin::spec::prepare(task, host, &mut launch),
        RuntimeKind::Claude => adapt(&claude::PACKAGE, claude::translate),
        RuntimeKind::Pi => adapt(&pi::PACKAGE, pi::translate),
        RuntimeKind::OpenCode => adapt(&opencode::PACKAGE, opencode::translate),
        RuntimeKind::Codex => adapt(&codex::PACKAGE, codex::translate),
        RuntimeKind::Command => shell_line(task, &mut launch),
    }?;
    launch.checked(task)
}

fn shell_line(task: &Task<'_>, launch: &mut Launch) -> Result<(), PrepareError> {
    let line = task.command.ok_or(PrepareError::NoCommand)?;
    let brief =
        Brief::new(task, &task.runtime_config.prompt).skills_as_files().sub_agents_as_files();
    let prompt = launch.file(task.folders.setup.join("prompt.md"), brief.result_as_file().text());
    let message = launch.file(task.folders.setup.join("task.md"), task.message);
    launch.set([("HARNESS_PROMPT_FILE", prompt), ("HARNESS_TASK_FILE", message)]);
    launch.command = ["sh", "-c", line].map(String::from).into();
    Ok(())
}
