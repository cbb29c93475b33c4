//! Reading and writing GitHub, GitLab, Jira and the local forge.
//!
//! Anyone may read, through [`ForgeRead`]. The write traits are private to this crate: the only
//! way to them is [`apply`], which takes nothing but steps that the guard approved.

pub mod apply;
mod common;
pub mod connect;
#[cfg(test)]
mod contract;
mod error;
mod github;
mod gitlab;
mod hidden;
mod inline;
mod jira;
pub mod local;
mod read;
mod transport;
mod write;

pub use error::{ForgeError, Result};
pub use hidden::Hidden;
pub use read::{CodeRead, ForgeRead, Readers};
pub use transport::address;
