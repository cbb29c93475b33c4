//! From a task to what the sandbox must hold and run.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use harness_model::agent::RuntimeKind;
use harness_model::{Env, Files};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::adapters::{self, claude, codex, opencode, pi};
use crate::brief::{Brief, skill_folder, sub_agent_file};
use crate::{SCHEMA_VARIABLE, Task, builtin};

#[derive(Debug, Default)]
pub struct Launch {
    /// Run in the repository.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Host paths that the program needs, the setup folder among them.
    pub read_only: Vec<PathBuf>,
    /// To be allowed whatever `process.binaries` says.
    pub programs: Vec<PathBuf>,
    files: BTreeMap<PathBuf, Vec<u8>>,
}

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
    let escapes = |path: &&PathBuf| match path.strip_prefix(&task.folders.setup) {
        Ok(below) => below.components().any(|part| part == Component::ParentDir),
        Err(_) => true,
    };
    match launch.files.keys().find(escapes) {
        Some(path) => Err(PrepareError::BadName(path.clone())),
        None => Ok(launch),
    }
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

impl Launch {
    /// Fills the setup folder. Call it before each attempt.
    pub fn write_files(&self) -> io::Result<()> {
        for (path, content) in &self.files {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            // Folders held in memory have no modes, and a skill's scripts must run.
            let mode = if content.starts_with(b"#!") { 0o755 } else { 0o644 };
            let mut options = fs::OpenOptions::new();
            options.write(true).create(true).truncate(true).mode(mode);
            options.open(path)?.write_all(content)?;
        }
        Ok(())
    }

    fn common(task: &Task<'_>) -> Self {
        let folders = task.folders;
        let mut launch = Self { read_only: vec![folders.setup.clone()], ..Self::default() };
        let schema = launch.file(folders.setup.join("schema.json"), task.schema.to_string());
        launch.set([
            ("HARNESS_REPO_DIR", text(&folders.repo)),
            ("HARNESS_CONTEXT_DIR", text(&folders.context)),
            ("HARNESS_OUTPUT_DIR", text(&folders.output)),
            (SCHEMA_VARIABLE, schema),
        ]);
        for skill in &task.runtime_config.skills {
            launch.folder(&skill_folder(task, skill), &skill.files);
        }
        for sub_agent in &task.runtime_config.sub_agents {
            launch.file(sub_agent_file(task, sub_agent), sub_agent.prompt.as_str());
        }
        launch
    }

    pub(crate) fn set<'a>(
        &mut self,
        pairs: impl IntoIterator<Item = (&'a str, impl Into<String>)>,
    ) {
        self.env.extend(pairs.into_iter().map(|(name, value)| (name.to_owned(), value.into())));
    }

    /// Returns the path, as an argument.
    pub(crate) fn file(&mut self, path: PathBuf, content: impl Into<Vec<u8>>) -> String {
        let argument = text(&path);
        self.files.insert(path, content.into());
        argument
    }

    /// Starts one of our own hidden commands, which reads `spec` with [`load`].
    pub(crate) fn inside(
        &mut self,
        task: &Task<'_>,
        command: &str,
        spec: &impl Serialize,
    ) -> Result<(), PrepareError> {
        let spec = self.file(task.folders.setup.join("spec.json"), serde_json::to_vec(spec)?);
        self.command = vec!["harness".into(), command.into(), spec];
        Ok(())
    }

    pub(crate) fn folder(&mut self, path: &Path, files: &Files) {
        for (name, content) in files {
            self.file(path.join(name), content.as_ref());
        }
    }
}

/// Reads a JSON file of the setup folder, inside the sandbox.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    let parsed = fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    parsed.map_err(|error| format!("cannot read {}: {error}", path.display()))
}

pub(crate) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
