//! Temporary folders that only their owner can enter.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use harness_model::Env;

pub fn temp_root(env: &Env) -> PathBuf {
    env.get("TMPDIR").unwrap_or("/tmp").into()
}

pub fn private_dir(parent: &Path, prefix: &str) -> io::Result<tempfile::TempDir> {
    let mode = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(prefix).permissions(mode).tempdir_in(parent)
}

/// Removes a folder that a sandbox has used, as far as possible. Go's module cache and an overlay's
/// work folder are among those that deny their own owner.
pub fn remove_tree(root: &Path) {
    if fs::remove_dir_all(root).is_ok() {
        return;
    }
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(root);
}
