//! Measurements of triage.

pub(crate) fn run(_binary: &std::path::Path) {}
