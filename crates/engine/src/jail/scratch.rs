//! A sandbox's private folders.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use harness_model::Env;
use harness_sandbox::Overlay;

const GIT_CONFIG: &str = "[user]\n\tname = harness\n\temail = harness@localhost\n";

/// Removed when dropped.
pub(super) struct Scratch {
    root: PathBuf,
    pub(super) home: PathBuf,
    pub(super) tmp: PathBuf,
    /// Read-only inside and first on PATH: the `harness` link, and the proxy's files.
    pub(super) support: PathBuf,
    pub(super) own_binary: PathBuf,
}

impl Scratch {
    pub(super) fn new(host: &Env) -> io::Result<Self> {
        let parent = fs::canonicalize(host.get("TMPDIR").unwrap_or("/tmp"))?;
        let own_binary = std::env::current_exe()?;
        let root = crate::run_dir::private_dir(&parent, "harness-")?.keep();
        let [home, tmp, support] = ["home", "tmp", "bin"].map(|name| root.join(name));
        let scratch = Self { root, home, tmp, support, own_binary };
        [&scratch.home, &scratch.tmp, &scratch.support].into_iter().try_for_each(fs::create_dir)?;
        fs::write(scratch.home.join(".gitconfig"), GIT_CONFIG)?;
        symlink(&scratch.own_binary, scratch.support.join("harness"))?;
        Ok(scratch)
    }

    pub(super) fn trial_overlay(&self) -> io::Result<Overlay> {
        let folders = ["lower", "upper", "work", "at"].map(|name| self.root.join(name));
        folders.iter().try_for_each(fs::create_dir_all)?;
        let [lower, upper, work, at] = folders;
        Ok(Overlay { lower, upper, work, at })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_tree(&self.root);
    }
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
