//! Getting a repository's commits, and giving an agent its own copy of them.
//!
//! Git runs here only in repositories that this module laid out, with nobody's settings but ours.

mod checkout;
mod command;
mod repo;
mod source;
mod workspace;

pub(crate) use command::Git;
pub use command::GitError;
pub use source::{Origin, Source};
pub use workspace::{Wanted, Workspace};
