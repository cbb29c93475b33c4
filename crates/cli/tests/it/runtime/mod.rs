//! The runtimes, through `harness run`, against fake model servers with scripted replies.

mod conversation;
mod helpers;
mod programs;
mod rig;
mod tools;
