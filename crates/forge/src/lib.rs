//! Reading and writing GitHub, GitLab, Jira and the local forge.
//!
//! Anyone may read, through [`ForgeRead`]. The only way to the write traits is [`Writers`], which
//! the `publish` crate keeps to itself.

mod common;
pub mod connect;
#[cfg(test)]
mod contract;
mod error;
mod github;
mod gitlab;
mod hidden;
pub mod inline;
mod jira;
pub mod local;
mod read;
mod transport;
pub mod undo;
mod write;

pub use common::found;
pub use connect::{Forges, Writers};
pub use error::{ForgeError, Result};
pub use hidden::Hidden;
pub use read::{CodeRead, ForgeRead, Readers};
pub use transport::address;
