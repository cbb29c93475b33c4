//! Measurements of agents.

pub(crate) fn run(_binary: &std::path::Path) {}
