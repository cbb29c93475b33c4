//! flow.json: how far a flow has got, so that it can go on, or be applied somewhere else.

use std::collections::BTreeMap;
use std::path::Path;

use harness_model::job::Job;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::run_dir::{parse_versioned, read_regular};

pub(crate) const FILE: &str = "flow.json";
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct State {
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
pub(super) struct Ended {
    pub how: How,
    pub folder: Folder,
    pub verdict: String,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum How {
    Done,
    /// Its writes have yet to be made.
    Planned,
    /// It failed, and the flow went on without it.
    PassedOver,
    Failed,
}

/// A step run's number and step. It cannot name a place outside the flow's directory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Folder(pub u32, pub usize);

impl State {
    pub(super) fn new(job: Job, rule: Option<String>) -> Self {
        let (steps, feedback) = Default::default();
        Self { version: VERSION, job, rule, begun: 0, tip: None, steps, feedback }
    }

    pub(super) fn read(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(FILE);
        let bad = |cause: String| Error::Usage(format!("{}: {cause}", path.display()));
        let bytes = read_regular(&path, MAX_BYTES).map_err(|error| bad(error.to_string()))?;
        parse_versioned(&bytes, VERSION).map_err(bad)
    }
}
