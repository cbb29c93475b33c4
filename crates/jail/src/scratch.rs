//! A sandbox's private folders.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use harness_model::Env;
use harness_sandbox::Overlay;

use crate::{remove_tree, scratch_dir, temp_root};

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
        let own_binary = std::env::current_exe()?;
        let root = scratch_dir(&temp_root(host), "harness-")?.keep();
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
