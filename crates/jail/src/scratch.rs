//! A sandbox's private folders.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use harness_model::Env;

use crate::secrets::BLANK_XML;
use crate::temp::{discard, scratch_dir_named, temp_root};

const GIT_CONFIG: &str = "[user]\n\tname = harness\n\temail = harness@localhost\n";

/// In the home, a link to the project's folder of downloads. Links through it are short enough for
/// a disk to store with no block of their own.
const DOWNLOADS: &str = ".downloads";
/// Where package managers keep their downloads, below the home.
const LINKED_CACHES: [&str; 7] = [
    ".cache",
    ".npm",
    ".cargo/registry",
    ".cargo/git",
    ".m2/repository",
    ".gradle/caches",
    ".gradle/wrapper",
];
/// Those that a variable can name, which costs a start less than folders to make and remove.
pub(super) const NAMED_CACHES: [(&str, &str); 6] = [
    // The place of `~/.cache` again: the environments that are made there hold their own path.
    ("XDG_CACHE_HOME", "cache"),
    ("GEM_HOME", "gems"),
    ("PNPM_HOME", "pnpm"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("GOMODCACHE", "go"),
    ("BUNDLE_USER_CACHE", "bundle"),
];

/// Removed when dropped.
pub(super) struct Scratch {
    pub(super) root: PathBuf,
    pub(super) home: PathBuf,
    pub(super) tmp: PathBuf,
    /// Read-only inside and first on PATH: the `harness` link, and the proxy's files.
    pub(super) support: PathBuf,
    pub(super) own_binary: PathBuf,
}

impl Scratch {
    /// The commands of one `workdir` get the same names, when they come in turn. Tools note where
    /// they found things: cargo, for one, builds every dependency again if the home has moved.
    pub(super) fn new(host: &Env, workdir: &Path) -> io::Result<Self> {
        let own_binary = std::env::current_exe()?;
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(workdir);
        let name = format!("{:06x}", hash >> 40);
        let root = scratch_dir_named(&temp_root(host), "harness-", Some(&name))?.keep();
        let [home, tmp, support] = ["home", "tmp", "bin"].map(|name| root.join(name));
        let scratch = Self { root, home, tmp, support, own_binary };
        [&scratch.home, &scratch.tmp, &scratch.support].into_iter().try_for_each(fs::create_dir)?;
        fs::write(scratch.home.join(".gitconfig"), GIT_CONFIG)?;
        symlink(&scratch.own_binary, scratch.support.join("harness"))?;
        fs::write(scratch.blank_xml(), BLANK_XML)?;
        Ok(scratch)
    }

    pub(super) fn blank_xml(&self) -> PathBuf {
        self.support.join("blank.xml")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        discard(&self.root);
    }
}

/// For a home that no command has used. Nothing in `cache` is followed, since one may have.
pub(super) fn link_caches(home: &Path, cache: &Path) -> io::Result<()> {
    symlink(cache, home.join(DOWNLOADS))?;
    for name in LINKED_CACHES {
        let kept = name.trim_matches('.').replace('/', "-");
        if cache.join(&kept).symlink_metadata().is_err() {
            // Another command of this project may be starting too.
            fs::create_dir_all(cache.join(&kept))?;
        }
        let mut to_home = "";
        if let Some((folder, _)) = name.split_once('/') {
            fs::create_dir_all(home.join(folder))?;
            to_home = "../";
        }
        symlink(format!("{to_home}{DOWNLOADS}/{kept}"), home.join(name))?;
    }
    Ok(())
}
