//! Measurements of sandbox.

pub(crate) fn run(_binary: &std::path::Path) {}
