//! Choosing cases, and running their trials side by side.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use harness_compat::CONVERTERS;
use harness_config::{Config, Diagnostics, Layer, Trust};
use harness_egress::gateway::Mode;
use harness_engine::{Host, Options};
use harness_model::agent::RuntimeKind;
use harness_model::{Env, Error, Files};
use harness_record::run_dir;

use crate::case::Case;
use crate::results::{CaseResult, Results, Setup, Shard, Trial};
use crate::suite::{self, Suite};
use crate::tree::Tree;
use crate::trial::Attempt;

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

    fn runtime(&self) -> Option<RuntimeKind> {
        self.options.runtime.or(self.options.command.as_ref().map(|_| RuntimeKind::Command))
    }

    fn obstacle(&self, case: &Case, env: &Env) -> Option<String> {
        let folders = || std::env::split_paths(env.get("PATH").unwrap_or_default());
        let missing =
            case.input.needs.iter().find(|name| !folders().any(|dir| dir.join(name).is_file()));
        let unscripted = self.plays_cases() && case.script.is_none();
        missing
            .map(|name| format!("it needs {name}, which is not on PATH"))
            .or(unscripted.then(|| "it has no script".into()))
    }

    /// `--config`, or else the `.harness` that the user is editing, trusted no more than in a run.
    fn config(&self) -> Result<Option<Config>, Diagnostics> {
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

    fn choose(&self, suites: &[Arc<Suite>]) -> Result<Vec<Chosen>, Error> {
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

    fn jobs(&self, suites: &[Arc<Suite>]) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let asked = suites.iter().filter_map(|suite| suite.file.execution.parallelism).min();
        let default = if self.is_scripted() { 2 * cores } else { asked.unwrap_or(LIVE_JOBS) };
        self.jobs.unwrap_or(default).max(1)
    }
}

/// `progress` gets a line for each trial. Once trials have begun, a fault is kept in the results.
pub async fn run(
    host: &Arc<Host>,
    request: Request,
    progress: impl Fn(&str),
) -> Result<Results, Error> {
    if matches!(request.options.models, Mode::Record(_) | Mode::Replay(_)) {
        return Err(Error::usage(
            "a recording is of one run; use --record and --replay with `harness run`",
        ));
    }
    let suites: Vec<_> =
        suite::load(&request.root, &request.suites)?.into_iter().map(Arc::new).collect();
    let (chosen, config, request) =
        (request.choose(&suites)?, request.config()?, Arc::new(request));
    let scratch = run_dir::private_temp_dir(&run_dir::temp_root(&host.env), "harness-eval-")?;
    let base = host.current_dir.join(request.out.as_deref().unwrap_or(scratch.path()));

    let (mut cases, mut attempts) = (Vec::new(), Vec::new());
    for (index, (suite, case)) in chosen.into_iter().enumerate() {
        let dir = base.join(&suite.name).join(&case.name);
        if dir.exists() {
            return Err(Error::Usage(format!(
                "{} holds an earlier run; give another --out, or remove it",
                dir.display()
            )));
        }
        let reason = request.obstacle(&case, &host.env);
        for round in (1..=request.repeat).filter(|_| reason.is_none()) {
            let (host, request, config) = (host.clone(), request.clone(), config.clone());
            let (suite, case, dir) = (suite.clone(), case.clone(), dir.join(round.to_string()));
            attempts.push((index, round, Attempt { host, request, config, suite, case, dir }));
        }
        let (agent, name, description) =
            (suite.name.clone(), case.name.clone(), case.input.description.clone());
        cases.push(CaseResult { agent, name, description, reason, ..CaseResult::default() });
    }

    let (fault, total) = (RefCell::new(None), attempts.len());
    let mut finished = stream::iter(attempts)
        .take_while(|_| std::future::ready(fault.borrow().is_none() && !host.is_stopping()))
        .map(|(index, round, attempt)| async move { (index, round, on_own_thread(attempt).await) })
        .buffer_unordered(request.jobs(&suites));
    let mut trials = Vec::new();
    while let Some((index, round, trial)) = finished.next().await {
        let name = cases[index].title();
        match trial {
            _ if host.is_stopping() => {}
            Ok(trial) => {
                let word = if trial.passed { "passed" } else { "failed" };
                progress(&format!("[{}/{total}] {name} {word}", trials.len() + 1));
                trials.push((index, round, trial));
            }
            Err(error) => {
                _ = fault
                    .borrow_mut()
                    .get_or_insert((format!("{name}: {error}"), matches!(error, Error::Usage(_))))
            }
        }
    }
    drop(finished);
    trials.sort_by_key(|(index, round, _)| (*index, *round));
    trials.into_iter().for_each(|(index, _, trial)| cases[index].trials.push(trial));

    let (error, misused) = fault
        .into_inner()
        .or(host.is_stopping().then(|| ("stopped by a signal".into(), false)))
        .unzip();
    let (scripted, repeat) = (request.is_scripted(), request.repeat);
    let setup = Setup {
        scripted,
        repeat,
        runtime: request.runtime(),
        model: request.options.model.clone(),
    };
    let thresholds = suites.iter().map(|suite| (suite.name.clone(), suite.thresholds())).collect();
    let misused = misused.unwrap_or_default();
    Ok(Results {
        setup,
        shard: request.shard,
        error,
        misused,
        thresholds,
        cases,
        ..Results::default()
    }
    .concluded())
}

/// A run does some of its work without yielding, so trials on one thread would wait for each other.
async fn on_own_thread(attempt: Attempt) -> Result<Trial, Error> {
    let work = move || {
        let trial = harness_runtime::block_on(attempt.run()).map_err(Error::failed)?;
        if attempt.request.out.is_none() {
            std::fs::remove_dir_all(&attempt.dir).ok();
        }
        trial
    };
    let (done, trial) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    thread.spawn(move || done.send(work()).ok()).map_err(Error::failed)?;
    trial.await.map_err(Error::failed)?
}
