//! The vocabulary, the guard and routing, with no I/O.

pub mod activity;
pub mod agent;
pub mod change;
pub mod effect;
pub mod env;
pub mod event;
pub mod files;
pub mod flow;
pub mod grant;
pub mod guard;
mod headline;
pub mod hooks;
pub mod inference;
pub mod job;
pub mod labels;
pub mod marker;
pub mod mask;
pub mod network;
pub mod plan;
pub mod policy;
pub mod pull;
pub mod route;
pub mod secret;
pub mod settings;
pub mod sticky;
pub mod target;
pub mod text;
pub mod tracker;
pub mod usage;

pub use env::Env;
pub use files::Files;
pub use secret::Secret;
pub use target::{ForgeKind, Item, ItemKind, Project, Target};
