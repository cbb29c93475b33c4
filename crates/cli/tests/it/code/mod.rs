//! The code agent, its workspace and its commits. A shell script stands in for the model.

mod branches;
mod checks;
mod commits;
mod hostile;
mod laptop;
mod once;
mod pull_request;
mod push_policy;
pub(crate) mod pushers;
pub(crate) mod rig;
mod starting;
mod workspace;
