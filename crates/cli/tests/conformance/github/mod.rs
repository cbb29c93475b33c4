//! The GitHub client and its fake, against GitHub's published schemas and a third-party emulator.

mod emulator;
mod graphql;
mod openapi;

use std::process::Command;
use std::sync::LazyLock;

use harness_testkit::Output;
use serde_json::Value;

/// Every exchange of the contract suite, which calls each method of the client. Most of those are
/// private to their crate, so the suite is run where it lives.
static TRAFFIC: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let mut suite = Command::new(env!("CARGO"));
    // With the binary's package named too, dependencies keep the features they were built with.
    suite.args([
        "test",
        "--offline",
        "--lib",
        "-p",
        "harness",
        "-p",
        "harness-forge",
        "contract::github",
    ]);
    // What cargo tells a test would otherwise make it rebuild some dependencies.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            suite.env_remove(&name);
        }
    }
    Output::of(suite.env("HARNESS_TEST_TRAFFIC", folder.path())).ok();
    let read = |file: std::io::Result<std::fs::DirEntry>| {
        serde_json::from_slice::<Vec<Value>>(&std::fs::read(file.unwrap().path()).unwrap()).unwrap()
    };
    folder.path().read_dir().unwrap().flat_map(read).collect()
});

/// Runs a module beside the installed packages, with a clean environment.
fn node(script: &str) -> Command {
    let mut command = Command::new(crate::tool("github/node/bin/node"));
    command.env_clear().current_dir(crate::tool("github"));
    command.args(["--input-type=module", "--eval", script]);
    command
}
