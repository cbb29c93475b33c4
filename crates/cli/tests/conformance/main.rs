//! The binary against third-party programs and published specs, which `make conformance` installs.
#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod actions;
mod agent_clis;
mod github;
mod gitlab;
mod runners;
mod toolchains;

use std::path::PathBuf;

use harness_testkit::World;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_harness"))
}

/// A file below the folder that `scripts/tools/` installs into.
fn tool(path: &str) -> PathBuf {
    let root = std::env::var_os("TOOLS_DIR").expect("run these tests with `make conformance`");
    let path = PathBuf::from(root).join(path);
    assert!(path.exists(), "{} is not installed", path.display());
    path
}
