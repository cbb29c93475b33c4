//! The three phases, flows and the run directory.

pub mod changes;
pub mod dispatch;
pub mod flow;
pub mod git;
pub mod jail;
