//! Measurements of runtime.

pub(crate) fn run(_binary: &std::path::Path) {}
