//! The three phases, flows and the run directory.

mod agent;
mod by_hand;
pub mod changes;
pub mod dispatch;
mod error;
pub mod flow;
pub mod git;
pub mod hooks;
mod host;
mod host_command;
pub mod html;

mod context;
mod notes;
mod notice;
mod notify;
mod options;
mod post;
mod pre;
mod privacy;
pub mod read;
mod receipts;
pub mod record;
pub mod remote;
mod report;
mod run;
pub mod run_dir;
mod undo;

pub use by_hand::{Named, by_hand, target};
pub use context::{Needs, ProjectContext, Repository};
pub use error::Error;
pub use harness_runtime::block_on;
pub use host::{Host, Phase, Progress, Watcher};
pub use options::{Options, model_mode};
pub use report::{EffectRecord, Report, SandboxRecord, Status, Timings};
pub use run::{Run, Worked, apply, new_job, run};
pub use undo::{Undone, undo};
