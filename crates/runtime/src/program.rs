//! Finding programs on the host.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use harness_model::Env;

/// Relative entries of `PATH` are passed over: they would find a file in the current checkout.
pub(crate) fn on_path(name: &str, host: &Env) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::split_paths(host.get("PATH")?).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(runs)
}

/// The shell of an agent's commands. The system's own is one that every policy shows.
pub(crate) fn shell(host: &Env) -> PathBuf {
    let system = Some(Path::new("/bin/bash")).filter(|bash| bash.exists()).map(Path::to_owned);
    system.or_else(|| on_path("bash", host)).unwrap_or_else(|| "/bin/sh".into())
}
