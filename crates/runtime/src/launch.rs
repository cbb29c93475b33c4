//! What the sandbox must hold and run.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use harness_model::Files;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::brief::{skill_folder, sub_agent_file};
use crate::{PrepareError, SCHEMA_VARIABLE, Task};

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

    pub(crate) fn common(task: &Task<'_>) -> Self {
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

    /// Refuses a file that would lie outside the setup folder.
    pub(crate) fn checked(self, task: &Task<'_>) -> Result<Self, PrepareError> {
        let escapes = |path: &&PathBuf| match path.strip_prefix(&task.folders.setup) {
            Ok(below) => below.components().any(|part| part == Component::ParentDir),
            Err(_) => true,
        };
        match self.files.keys().find(escapes) {
            Some(path) => Err(PrepareError::BadName(path.clone())),
            None => Ok(self),
        }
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
