//! Notices an agent that makes one failing call over and over.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::tools::Outcome;

const WARN_AT: u32 = 3;
const STOP_AT: u32 = 5;

/// By the digest of each call so far: in how many turns it has failed since the agent last tried
/// anything new. A test that fails again after each of many edits is no repetition.
#[derive(Default)]
pub(super) struct Repeats(HashMap<u64, u32>);

pub(super) enum Repeating {
    No,
    /// What to tell the model.
    Warn(String),
    /// What to tell the user.
    Stop(String),
}

impl Repeats {
    pub(super) fn add_turn(&mut self, outcomes: &[Outcome]) -> Repeating {
        let calls: HashMap<u64, &Outcome> = outcomes.iter().map(|o| (digest(o), o)).collect();
        if calls.keys().any(|call| !self.0.contains_key(call)) {
            self.0.values_mut().for_each(|failures| *failures = 0);
        }
        let counted = calls.into_iter().map(|(call, outcome)| {
            let failures = self.0.entry(call).or_default();
            *failures = if outcome.output.is_ok() { 0 } else { *failures + 1 };
            (*failures, &outcome.call.name, &outcome.output)
        });
        match counted.max() {
            Some((count @ STOP_AT.., tool, Err(error))) => Repeating::Stop(format!(
                "the model made the same failing {tool} call {count} times: {}",
                harness_model::text::tail(error.trim(), 300)
            )),
            Some((WARN_AT, tool, _)) => Repeating::Warn(format!(
                "The same {tool} call has now failed {WARN_AT} times. Try another way, or hand in \
                 what you have: at {STOP_AT} you are stopped."
            )),
            _ => Repeating::No,
        }
    }
}

fn digest(outcome: &Outcome) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&outcome.call.name, &outcome.call.input).hash(&mut hasher);
    hasher.finish()
}
