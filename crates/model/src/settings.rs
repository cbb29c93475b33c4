//! An agent's own knobs, from its harness file or the environment.

use std::collections::BTreeMap;

/// By lower-case name, as written under `settings:`.
pub type Settings = BTreeMap<String, Setting>;

#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    pub value: serde_json::Value,
    /// `file:line:column`, or the variable that set it.
    pub origin: String,
}
