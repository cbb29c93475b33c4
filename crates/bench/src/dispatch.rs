//! Measurements of dispatch.

pub(crate) fn run(_binary: &std::path::Path) {}
