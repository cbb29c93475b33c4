//! Namespaces, Landlock, seccomp and process lifetime.
//!
//! ```text
//! supervisor ── keeper ──┬── init ── command      namespaces
//!                        └── command              landlock
//! ```
//!
//! The keeper is this binary from its start again, so that set-up happens on a single thread with
//! no inherited environment. It stays outside the sandbox, answers the system calls that seccomp
//! hands it, watches the limits, and ends every process inside once the supervisor's socket closes.
#![allow(unsafe_code, reason = "this crate is the boundary with the kernel")]

mod broker;
mod callers;
mod cgroup;
mod channel;
mod command;
mod early;
mod error;
mod filter;
mod keeper;
mod limits;
mod marks;
mod mounts;
mod namespaces;
mod preload;
mod processes;
mod resident;
mod ruleset;
mod socket_table;
mod spec;
mod supervisor;
mod sys;

pub use callers::Callers;
pub use early::fork_first_keeper;
pub use error::Error;
pub use keeper::enter_if_requested;
pub use preload::can_preload_from;
pub use resident::{Errand, RESIDENT};
pub use spec::{
    Access, Backend, Door, Enforcement, Exit, Hidden, Limit, Limits, Share, Spec, is_writable,
};
pub use supervisor::{Keeper, Started};
