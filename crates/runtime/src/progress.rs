//! How far an agent program has come, by its own output.

use std::collections::BTreeMap;

use harness_model::activity::Action;
use harness_model::text::{squeeze, truncate};

const MAX_SUB_AGENTS: usize = 1_000;
const MAX_REASON_BYTES: usize = 1_000;

/// What a program's stream has shown so far.
#[derive(Default)]
pub(crate) struct Progress {
    /// The stream has reached its proper end.
    pub(crate) ended: bool,
    /// An error from which the program may still recover.
    pub(crate) setback: Option<String>,
    /// The sub-agent that the current line is from.
    pub(crate) by: Option<String>,
    /// Names, by the id of the call that started each.
    pub(crate) sub_agents: BTreeMap<String, String>,
    pub(crate) failure: Option<String>,
}

impl Progress {
    pub(crate) fn end(&mut self) -> Vec<Action> {
        self.ended = true;
        Vec::new()
    }

    pub(crate) fn fail(&mut self, reason: &str) -> Vec<Action> {
        self.failure = Some(one_line(reason));
        vec![Action::Failed { reason: one_line(reason) }]
    }

    pub(crate) fn remember_sub_agent(&mut self, call: &str, name: &str) {
        if self.sub_agents.len() < MAX_SUB_AGENTS {
            self.sub_agents.insert(one_line(call), one_line(name));
        }
    }
}

pub(crate) fn one_line(text: &str) -> String {
    squeeze(truncate(text, MAX_REASON_BYTES))
}
