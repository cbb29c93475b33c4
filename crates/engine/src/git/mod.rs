//! Getting a repository's commits, and giving an agent its own copy of them.
//!
//! Git runs here only in repositories that this module laid out, with nobody's settings but ours.

mod checkout;
mod command;
mod laptop;
mod layout;
mod repo;
mod source;
mod veil;
mod workspace;

pub use checkout::origin_of;
pub(crate) use command::fields;
pub use command::{Call, Git, GitError};
pub use laptop::Laptop;
pub(crate) use layout::Layout;
pub(crate) use repo::{Repo, commit_id, lines};
pub(crate) use source::HEADS;
pub use source::{Origin, Source};
pub use workspace::{Wanted, Workspace};
