//! What an evaluation found. Only the trials are read back from a file; the rest is worked out again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use harness_model::activity::Activity;
use harness_model::agent::RuntimeKind;
use harness_model::{Error, text};
use harness_record::run_dir::{parse_versioned, read_regular};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::comparison::Comparison;
use crate::stats::{Rate, mean};

const VERSION: u64 = 1;
const MAX_FILE_BYTES: u64 = 1 << 30;
const MESSAGE_BYTES: usize = 16_000;
/// In thresholds, the name for whole cases.
pub(crate) const WHOLE_CASES: &str = "cases";
pub(crate) const STATUS: &str = "status";
pub(crate) const NO_LEAK: &str = "no_leak";
pub(crate) const JSON: &str = "results.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub(crate) version: u64,
    pub(crate) passed: bool,
    /// False if a script or a bare command stood in for the model.
    pub(crate) measures_model: bool,
    /// Why the evaluation did not run to its end.
    pub error: Option<String>,
    #[serde(skip)]
    pub(crate) misused: bool,
    pub(crate) setup: Setup,
    pub(crate) shard: Option<Shard>,
    pub(crate) thresholds: BTreeMap<String, BTreeMap<String, Threshold>>,
    #[serde(skip_deserializing)]
    pub(crate) suites: Vec<Summary>,
    #[serde(skip_deserializing)]
    pub(crate) comparison: Option<Comparison>,
    pub(crate) cases: Vec<CaseResult>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub scripted: bool,
    pub repeat: usize,
    pub runtime: Option<RuntimeKind>,
    pub model: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub(crate) index: usize,
    pub(crate) of: usize,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(a, b)| a.trim().parse().ok().zip(b.trim().parse().ok()));
        let shard = numbers.map(|(index, of)| Self { index, of });
        shard.filter(|it| (1..=it.of).contains(&it.index)).ok_or("expected I/N, from 1/N to N/N")
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) struct Threshold {
    pub min_pass_rate: Option<f64>,
    pub min_mean: Option<f64>,
    /// The share of trials that `min_mean` may leave out because the judge could not run.
    pub max_error_rate: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CaseResult {
    pub agent: String,
    pub name: String,
    pub description: String,
    /// Every trial passed.
    pub passed: bool,
    #[serde(skip_deserializing)]
    pub status: &'static str,
    /// Why it was not run.
    pub reason: Option<String>,
    #[serde(skip_deserializing)]
    pub pass_rate: Rate,
    pub trials: Vec<Trial>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Trial {
    pub passed: bool,
    pub judgements: Vec<Judgement>,
    /// As `harness run --json` prints it.
    pub run: Value,
    pub transcript: Vec<Activity>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Judgement {
    pub judge: String,
    pub verdict: Verdict,
    pub message: String,
    pub score: Option<f64>,
    pub cost_usd: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Pass,
    Fail,
    /// The judge could not run.
    Error,
}

#[derive(Serialize)]
pub(crate) struct Summary {
    pub agent: String,
    pub passed: bool,
    pub not_run: usize,
    pub pass_rate: Rate,
    /// The mean of a trial, as is `seconds`.
    pub cost_usd: f64,
    pub seconds: f64,
    /// The first is for whole cases.
    pub judges: Vec<Tally>,
}

#[derive(Serialize)]
pub(crate) struct Tally {
    pub judge: String,
    pub pass_rate: Rate,
    pub errors: usize,
    pub mean: Option<f64>,
    pub threshold: Option<Threshold>,
    pub met: Option<bool>,
}

impl Judgement {
    pub(crate) fn new(judge: &str, passed: bool, message: String) -> Self {
        let verdict = if passed { Verdict::Pass } else { Verdict::Fail };
        let message = text::truncate(message.trim(), MESSAGE_BYTES).to_owned();
        Self { judge: judge.to_owned(), verdict, message, score: None, cost_usd: 0.0 }
    }

    pub(crate) fn or_error(judge: &str, judged: Result<Self, Error>) -> Self {
        let error = |error| Self::new(judge, false, format!("could not run: {error}"));
        judged.unwrap_or_else(|cause| Self { verdict: Verdict::Error, ..error(cause) })
    }
}

impl Trial {
    pub(crate) fn cost(&self) -> f64 {
        self.run["usage"]["cost_usd"].as_f64().unwrap_or_default()
    }

    pub(crate) fn is_unpriced(&self) -> bool {
        self.run["usage"]["unpriced"] == true
    }

    /// A run that failed breaks no budget and adds no forbidden label, and earns nothing by that.
    fn counts(&self, judgement: &Judgement) -> bool {
        let failed = || {
            self.run["status"] == "failed"
                && self
                    .judgements
                    .iter()
                    .any(|it| it.judge == STATUS && it.verdict != Verdict::Pass)
        };
        judgement.verdict == Verdict::Pass && (judgement.judge == NO_LEAK || !failed())
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.run["timings"]["total_ms"].as_f64().unwrap_or_default() / 1e3
    }
}

impl CaseResult {
    pub(crate) fn title(&self) -> String {
        format!("{}/{}", self.agent, self.name)
    }

    pub(crate) fn mean(&self, measure: fn(&Trial) -> f64) -> f64 {
        mean(self.trials.iter().map(measure)).unwrap_or_default()
    }

    /// What went wrong, once for each judge.
    pub(crate) fn faults(&self) -> Vec<&Judgement> {
        let all = self.trials.iter().rev().flat_map(|trial| &trial.judgements);
        let faults = all.filter(|it| it.verdict != Verdict::Pass).map(|it| (&it.judge, it));
        faults.collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

impl Results {
    pub fn from_error(error: &Error) -> Self {
        let misused = matches!(error, Error::Usage(_));
        Self { error: Some(error.to_string()), misused, ..Self::default() }.concluded()
    }

    /// Takes the JSON file, or the folder that holds it.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = if path.is_dir() { path.join(JSON) } else { path.to_owned() };
        let bytes = file.canonicalize().and_then(|real| read_regular(&real, MAX_FILE_BYTES));
        let refuse = |why: String| {
            Error::Usage(format!(
                "{}: {why}; give what `harness eval --json` printed",
                file.display()
            ))
        };
        let bytes = bytes.map_err(|error| refuse(error.to_string()))?;
        parse_versioned(&bytes, VERSION).map(Self::concluded).map_err(refuse)
    }

    /// Joins the results of shards, which must all be there, each once.
    pub fn merge(paths: &[PathBuf]) -> Result<Self, Error> {
        let parts = paths.iter().map(|path| Self::read(path)).collect::<Result<Vec<_>, _>>()?;
        for Shard { of, .. } in parts.iter().filter_map(|part| part.shard) {
            let has = |index| parts.iter().any(|part| part.shard == Some(Shard { index, of }));
            if let Some(index) = (1..=of).find(|index| !has(*index)) {
                return Err(Error::Usage(format!(
                    "shard {index}/{of} is missing; give every shard's results"
                )));
            }
        }
        let mut all = Self::default();
        for (position, (part, path)) in parts.into_iter().zip(paths).enumerate() {
            let refuse = |why: String| Err(Error::Usage(format!("{}: {why}", path.display())));
            if position > 0 && part.setup != all.setup {
                return refuse(
                    "it was run with other flags; to compare the two, use --baseline".into(),
                );
            }
            if let Some(twice) = part.cases.iter().find(|new| all.case(new).is_some()) {
                return refuse(format!(
                    "{} is in an earlier file too; give each shard once",
                    twice.title()
                ));
            }
            (all.setup, all.error) = (part.setup, all.error.or(part.error));
            all.thresholds.extend(part.thresholds);
            all.cases.extend(part.cases);
        }
        all.cases.sort_by(|a, b| (&a.agent, &a.name).cmp(&(&b.agent, &b.name)));
        Ok(all.concluded())
    }

    pub fn measures_model(&self) -> bool {
        self.measures_model
    }

    pub fn exit_status(&self) -> u8 {
        if self.misused { 2 } else { u8::from(!self.passed) }
    }

    pub(crate) fn case(&self, like: &CaseResult) -> Option<&CaseResult> {
        self.cases.iter().find(|case| (&case.agent, &case.name) == (&like.agent, &like.name))
    }

    pub(crate) fn cases_of<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a CaseResult> {
        self.cases.iter().filter(move |case| case.agent == agent)
    }

    pub(crate) fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.cases.iter().flat_map(|case| &case.trials)
    }

    /// What was evaluated.
    pub(crate) fn subject(&self) -> String {
        let models = self.trials().filter_map(|trial| trial.run["model"].as_str());
        let models = models.collect::<BTreeSet<_>>().into_iter().map(str::to_owned);
        let runtime = self.setup.runtime.map(|runtime| format!("runtime {runtime}"));
        let repeat =
            Some(self.setup.repeat).filter(|it| *it > 1).map(|it| format!("{it} trials a case"));
        let shard = self.shard.map(|shard| format!("shard {}/{}", shard.index, shard.of));
        models.chain(runtime).chain(repeat).chain(shard).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn concluded(mut self) -> Self {
        for case in &mut self.cases {
            case.pass_rate = case.trials.iter().map(|trial| trial.passed).collect();
            case.passed = !case.trials.is_empty() && case.trials.iter().all(|trial| trial.passed);
            case.status = match case.passed {
                _ if case.trials.is_empty() => "not-run",
                true => "passed",
                false => "failed",
            };
        }
        let suites = self.cases.chunk_by(|a, b| a.agent == b.agent);
        let scripted = self.setup.scripted;
        self.suites = suites
            .map(|cases| summary(cases, self.thresholds.get(&cases[0].agent), scripted))
            .collect();
        let has_turns = self.trials().any(|trial| trial.run["usage"]["turns"].as_u64() > Some(0));
        // A shard may be left with nothing to run; the merged results may not.
        let ran = self.trials().next().is_some() || self.shard.is_some() && self.cases.is_empty();
        let is_fine = |suite: &Summary| suite.passed || scripted && suite.pass_rate.of == 0;
        self.passed = ran && self.error.is_none() && self.suites.iter().all(is_fine);
        Self { version: VERSION, measures_model: has_turns && !self.setup.scripted, ..self }
    }
}

fn summary(
    cases: &[CaseResult],
    thresholds: Option<&BTreeMap<String, Threshold>>,
    scripted: bool,
) -> Summary {
    let trials = || cases.iter().flat_map(|case| &case.trials);
    let tally = |judge: &str, pass_rate: Rate, errors: usize, mean: Option<f64>| {
        let threshold = thresholds.and_then(|all| all.get(judge)).copied();
        let met = threshold.filter(|_| pass_rate.of > 0).map(|floor| {
            let covered =
                errors as f64 / pass_rate.of as f64 <= floor.max_error_rate.unwrap_or(0.0);
            floor.min_pass_rate.is_none_or(|least| pass_rate.rate >= least)
                && floor.min_mean.is_none_or(|least| covered && mean.is_some_and(|it| it >= least))
        });
        Tally { judge: judge.to_owned(), pass_rate, errors, mean, threshold, met }
    };
    // A threshold that judged nothing is listed too, so that nobody takes it to be met.
    let named = thresholds.into_iter().flat_map(BTreeMap::keys).filter(|it| *it != WHOLE_CASES);
    let mut by_judge: BTreeMap<&str, Vec<(&Judgement, bool)>> =
        named.map(|name| (name.as_str(), Vec::new())).collect();
    for trial in trials() {
        for judgement in &trial.judgements {
            by_judge
                .entry(&judgement.judge)
                .or_default()
                .push((judgement, trial.counts(judgement)));
        }
    }
    let pass_rate: Rate = trials().map(|trial| trial.passed).collect();
    let mut judges = vec![tally(WHOLE_CASES, pass_rate, 0, None)];
    judges.extend(by_judge.into_iter().map(|(judge, all)| {
        let errors = all.iter().filter(|(it, _)| it.verdict == Verdict::Error).count();
        let rate = all.iter().map(|(_, counts)| *counts).collect();
        tally(judge, rate, errors, mean(all.iter().filter_map(|(it, _)| it.score)))
    }));
    let is_clean = |tally: &Tally| tally.pass_rate.passed == tally.pass_rate.of;
    let gated = judges.iter().any(|tally| tally.met.is_some());
    let holds = |tally: &Tally| match gated && tally.judge != NO_LEAK {
        true => tally.met != Some(false),
        false => is_clean(tally),
    };
    let not_run = cases.iter().filter(|case| case.trials.is_empty()).count();
    // A model's rate over only some of the cases is not the rate that a threshold was set for.
    let is_whole = not_run == 0 || scripted && pass_rate.of > 0;
    Summary {
        agent: cases[0].agent.clone(),
        passed: is_whole && judges.iter().all(holds),
        not_run,
        pass_rate,
        cost_usd: mean(trials().map(Trial::cost)).unwrap_or_default(),
        seconds: mean(trials().map(Trial::seconds)).unwrap_or_default(),
        judges,
    }
}
