//! flow.json: how far a flow has got, so that it can go on, or be applied somewhere else.

use std::collections::BTreeMap;
use std::path::Path;

use harness_model::job::Job;
use serde::{Deserialize, Serialize};

use crate::run_dir::{FLOW, parse_versioned, read_regular};
use harness_model::Error;

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    version: u64,
    /// Its agent is the flow, and its pins are those of the chain of commits.
    pub job: Job,
    /// The rule whose steps these are, unless the flow was run by hand.
    pub rule: Option<String>,
    /// How many step runs have begun. Each has a folder that starts with its number.
    pub begun: u32,
    /// The step run that holds the chain's newest commits.
    pub tip: Option<Folder>,
    pub steps: BTreeMap<String, Ended>,
    /// What each step that writes code has yet to mend.
    pub feedback: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ended {
    pub how: How,
    pub folder: Folder,
    pub verdict: String,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    Done,
    /// Its writes have yet to be made.
    Planned,
    /// It failed, and the flow went on without it.
    PassedOver,
    Failed,
}

/// A step run's number and step. It cannot name a place outside the flow's directory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Folder(pub u32, pub usize);

impl State {
    pub fn new(job: Job, rule: Option<String>) -> Self {
        let (steps, feedback) = Default::default();
        Self { version: VERSION, job, rule, begun: 0, tip: None, steps, feedback }
    }

    /// What the directory of a single run stands for, since it has no such file.
    pub fn planned(job: Job, step: &str) -> Self {
        let (verdict, reason) = Default::default();
        let ended = Ended { how: How::Planned, folder: Folder(1, 0), verdict, reason };
        Self { steps: [(step.to_owned(), ended)].into(), ..Self::new(job, None) }
    }

    /// With the job that the trusted side knows, if this is the state of that job.
    pub fn agreeing_with(self, expected: &Job) -> Result<Self, Error> {
        let claimed = &self.job;
        let moved = self.tip.is_some() && !expected.pins.admit(&claimed.pins);
        if moved
            || (&claimed.run, &claimed.target, &claimed.trigger)
                != (&expected.run, &expected.target, &expected.trigger)
        {
            return Err(Error::failed(format!(
                "the directory is not that of the dispatched {} run",
                expected.agent
            )));
        }
        Ok(Self { job: Job { pins: claimed.pins.clone(), ..expected.clone() }, ..self })
    }

    pub fn is_in(dir: &Path) -> bool {
        dir.join(FLOW).exists()
    }

    pub fn read(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(FLOW);
        let bad = |cause: String| Error::Usage(format!("{}: {cause}", path.display()));
        let bytes = read_regular(&path, MAX_BYTES).map_err(|error| bad(error.to_string()))?;
        parse_versioned(&bytes, VERSION).map_err(bad)
    }
}
