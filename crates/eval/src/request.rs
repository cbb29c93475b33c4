//! What an evaluation is asked to run, and how.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_compat::CONVERTERS;
use harness_config::{Config, Diagnostics, Layer, Trust};
use harness_engine::Options;
use harness_model::agent::RuntimeKind;
use harness_model::{Env, Error, Files};

use crate::case::Case;
use crate::results::Shard;
use crate::suite::Suite;
use crate::tree::Tree;

/// Runs at once against a real model, unless a suite or a flag says otherwise.
const LIVE_JOBS: usize = 4;

type Chosen = (Arc<Suite>, Arc<Case>);

pub struct Request {
    /// The folder of suites.
    pub root: PathBuf,
    /// With none, every suite.
    pub suites: Vec<String>,
    /// Parts of the names of cases; with none, every case.
    pub cases: Vec<String>,
    pub scripted: bool,
    pub repeat: usize,
    pub jobs: Option<usize>,
    pub shard: Option<Shard>,
    /// Keeps each trial's forge and run directory.
    pub out: Option<PathBuf>,
    pub judge_model: Option<String>,
    /// For the agent under test.
    pub options: Options,
}

impl Request {
    pub(crate) fn is_scripted(&self) -> bool {
        self.scripted || self.options.models.is_offline()
    }

    /// Whether each case's own script stands in for the model.
    pub(crate) fn plays_cases(&self) -> bool {
        self.scripted
            && !self.options.models.is_offline()
            && self.runtime() != Some(RuntimeKind::Command)
    }

    pub(crate) fn runtime(&self) -> Option<RuntimeKind> {
        self.options.runtime.or(self.options.command.as_ref().map(|_| RuntimeKind::Command))
    }

    pub(crate) fn obstacle(&self, case: &Case, env: &Env) -> Option<String> {
        let folders = || std::env::split_paths(env.get("PATH").unwrap_or_default());
        let missing =
            case.input.needs.iter().find(|name| !folders().any(|dir| dir.join(name).is_file()));
        let unscripted = self.plays_cases() && case.script.is_none();
        missing
            .map(|name| format!("it needs {name}, which is not on PATH"))
            .or(unscripted.then(|| "it has no script".into()))
    }

    /// `--config`, or else the `.harness` that the user is editing, trusted no more than in a run.
    pub(crate) fn config(&self) -> Result<Option<Config>, Diagnostics> {
        const OWN: &str = ".harness";
        let layer = match &self.options.config {
            Some(dir) => return Config::from_dir(dir, CONVERTERS).map(Some),
            None if Path::new(OWN).symlink_metadata().is_ok_and(|it| it.is_dir()) => {
                let files = Tree::read(Path::new(OWN))?.0.into_iter();
                let files: Files = files
                    .filter_map(|(path, blob)| Some((path, blob?.bytes.to_vec().into())))
                    .collect();
                Layer::from_files(OWN, files, Trust::Untrusted)
            }
            None => return Ok(None),
        };
        Ok(Some(Config::from_layers([layer], CONVERTERS)))
    }

    pub(crate) fn choose(&self, suites: &[Arc<Suite>]) -> Result<Vec<Chosen>, Error> {
        let all = suites
            .iter()
            .flat_map(|suite| suite.cases.iter().map(|case| (suite.clone(), case.clone())));
        let is_named = |case: &Case| self.cases.iter().any(|part| case.name.contains(part.trim()));
        let named: Vec<_> =
            all.filter(|(_, case)| self.cases.is_empty() || is_named(case)).collect();
        let is_unused = |part: &&String| !named.iter().any(|(_, it)| it.name.contains(part.trim()));
        let unused = self.cases.iter().find(is_unused).map(|part| format!(" named like `{part}`"));
        if named.is_empty() || unused.is_some() {
            let (root, like) = (self.root.display(), unused.unwrap_or_default());
            return Err(Error::Usage(format!(
                "there is no case{like}; a case is {root}/AGENT/cases/NAME/input.yaml"
            )));
        }
        let Shard { index, of } = self.shard.unwrap_or(Shard { index: 1, of: 1 });
        Ok(named.into_iter().skip(index - 1).step_by(of).collect())
    }

    pub(crate) fn jobs(&self, suites: &[Arc<Suite>]) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let asked = suites.iter().filter_map(|suite| suite.file.execution.parallelism).min();
        let default = if self.is_scripted() { 2 * cores } else { asked.unwrap_or(LIVE_JOBS) };
        self.jobs.unwrap_or(default).max(1)
    }
}
