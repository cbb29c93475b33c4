//! `harness undo`. The run directory says where to look, and the forge says what the run did.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_forge::Readers;
use harness_publish::undo::{Finding, Undo};
use serde::Serialize;

use crate::receipts::{self, Entry, Receipt, Receipts};
use crate::run_dir::RunDir;
use crate::{Error, Host, Status, flow};

#[derive(Default, Serialize)]
pub struct Undone {
    pub status: Status,
    pub reason: Option<String>,
    pub agent: Option<String>,
    pub target: Option<String>,
    pub run_dir: Option<PathBuf>,
    /// What was taken back or, in a dry run, what would be.
    pub effects: Vec<Reverted>,
    pub left: Vec<Left>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Reverted {
    pub kind: &'static str,
    pub on: String,
    pub summary: String,
}

#[derive(PartialEq, Serialize)]
pub struct Left {
    pub summary: String,
    pub why: String,
}

pub async fn undo(host: &Arc<Host>, path: &Path, dry_run: bool) -> Result<Undone, Error> {
    let flow = flow::is_flow_dir(path);
    let job = if flow { flow::job_in(path)? } else { RunDir::open(path)?.1.job };
    let mut receipts = receipts::read(path)?;
    for step in crate::record::folders_in(path).iter().filter(|_| flow) {
        receipts.extend(receipts::read(step)?);
    }
    receipts.sort_by_key(|receipt| receipt.at);
    let mut undone = Undone {
        agent: Some(job.agent.clone()),
        target: Some(host.forges.servers().target_url(&job.target)),
        run_dir: Some(path.to_owned()),
        left: lasting(&receipts),
        ..Undone::default()
    };
    if receipts.is_empty() {
        let warning = "nothing was written from this directory. If a copy of it was applied, undo \
                       that one: from here, only comments, reviews and new issues can be found";
        undone.warnings.push(warning.to_owned());
    }
    let intents = receipts.into_iter().filter_map(|Receipt { at, entry, .. }| match entry {
        Entry::Intent(intent) => Some((at, intent)),
        _ => None,
    });
    let undo = Undo { forges: &host.writers, job: &job, flow, intents: intents.collect() };
    let receipts = Receipts::new(path, host);
    let items = undo.items().await?;
    // After every item, the branches: each goes once its pull request is closed.
    for item in items.iter().map(Some).chain([None]) {
        let (findings, what) = match item {
            Some(item) => (undo.findings(item).await, item.to_string()),
            None => (undo.branches(&items).await, "the run's branches".to_owned()),
        };
        let findings = findings.unwrap_or_else(|error| {
            undone.fail(format!("read {what}"), host, &error.into());
            Vec::new()
        });
        // What follows a passing failure waits, since it may be the marker that vouches for it.
        let mut waiting = false;
        for Finding { on, kind, summary, reversal } in findings {
            let reverted = match reversal {
                Err(why) => {
                    undone.left.push(Left { summary, why });
                    continue;
                }
                Ok(_) if dry_run => Ok(()),
                Ok(_) if host.is_stopping() => Err(Error::failed("it was told to stop")),
                Ok(_) if waiting => Err(Error::failed("an earlier step failed")),
                Ok(reversal) => (undo.revert(&reversal).await)
                    .inspect(|()| receipts.add(Entry::Undid { summary: summary.clone() }))
                    .inspect_err(|error| waiting = error.may_pass())
                    .map_err(Error::from),
            };
            match reverted {
                Ok(()) => undone.effects.push(Reverted { kind, on, summary }),
                Err(error) => undone.fail(summary, host, &error),
            }
        }
    }
    undone.status = match undone.reason {
        Some(_) => Status::Failed,
        None if undone.effects.is_empty() => Status::NoChange,
        None if dry_run => Status::Planned,
        None => Status::Done,
    };
    Ok(undone)
}

impl Undone {
    fn fail(&mut self, summary: String, host: &Host, error: &Error) {
        let why = host.masker.mask(&error.to_string()).into_owned();
        self.reason.get_or_insert(format!("could not {summary}: {why}; it is safe to undo again"));
        self.left.push(Left { summary, why });
    }
}

/// The steps that cannot be taken back, unless they are known to have changed nothing.
fn lasting(receipts: &[Receipt]) -> Vec<Left> {
    let mut left: Vec<Left> = Vec::new();
    let name = |summary| format!("take back \"{summary}\"");
    for receipt in receipts {
        match &receipt.entry {
            Entry::Lasting { summary, why } => {
                left.push(Left { summary: name(summary), why: why.clone() });
            }
            Entry::Needless { summary } => {
                let at = left.iter().rposition(|it| it.summary == name(summary));
                at.map(|at| left.remove(at));
            }
            _ => {}
        }
    }
    left.sort_by(|a, b| a.summary.cmp(&b.summary));
    left.dedup();
    left
}
