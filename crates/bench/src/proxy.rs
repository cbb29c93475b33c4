//! Measurements of proxy.

pub(crate) fn run(_binary: &std::path::Path) {}
