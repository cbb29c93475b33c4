//! Why a rule starts nothing, and who is told.

use crate::flow::Rule;
use crate::tracker::Permission;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it no longer exists")]
    Gone,
    #[error("an earlier run has dealt with this")]
    DealtWith,
    #[error("{0}")]
    Because(String),
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self::Because(why)
    }
}

impl Refusal {
    /// Whether someone at `level` who typed the command of `rule` gets a reply. Below the rule's
    /// level nobody does, so that strangers cannot make us write.
    pub fn is_answered(&self, rule: &Rule, level: Permission) -> bool {
        matches!(self, Self::Because(_)) && level >= rule.gate.permission
    }
}
