//! The GitHub client and its fake, against GitHub's published schemas and a third-party emulator.

mod emulator;
mod graphql;
pub(crate) mod openapi;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

static TRAFFIC: LazyLock<Vec<Value>> =
    LazyLock::new(|| crate::contract_traffic("contract::github"));

/// Runs a module beside the installed packages, with a clean environment.
fn node(script: &str) -> Command {
    let mut command = Command::new(crate::tool("github/node/bin/node"));
    command.env_clear().current_dir(crate::tool("github"));
    command.args(["--input-type=module", "--eval", script]);
    command
}
