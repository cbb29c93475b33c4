//! A large working tree without copying it: an overlay on the user's checkout, whose upper layer
//! hides whatever is not the wanted commit and supplies whatever is missing from it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::{Mode, SFlag, mknod};

use super::checkout::UserCheckout;
use super::command::{GitError, Result, fields};
use super::repo::Repo;
use harness_jail::Overlay;

/// About 20,000 files. An overlay cannot rename a folder, so smaller trees get a real copy.
const LARGE_INDEX_BYTES: u64 = 1_500_000;

pub(super) struct Veil {
    pub(super) overlay: Overlay,
    /// The files that we wrote to the upper layer.
    supplied: HashSet<PathBuf>,
}

/// Whether a checkout is worth an overlay, and can lie under one that is kept in `scratch`.
pub(super) fn suits(checkout: &UserCheckout, scratch: &Path) -> bool {
    let top = &checkout.top;
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mut points = mounts
        .lines()
        .filter_map(|line| line.split(' ').nth(4))
        .map(|point| PathBuf::from(point.replace("\\040", " ")));
    // Someone at a terminal goes on working in the checkout, and an overlay would show what they write.
    !std::io::stderr().is_terminal()
        && fs::metadata(checkout.git_dir.join("index"))
            .is_ok_and(|index| index.len() >= LARGE_INDEX_BYTES)
        && fs::metadata(top).is_ok_and(|top| top.uid() == nix::unistd::geteuid().as_raw())
        && !scratch.starts_with(top)
        && !points.any(|point| point != *top && point.starts_with(top))
        && !checkout.common.join("info/attributes").exists()
}

impl Veil {
    /// Builds `overlay.upper` and the index at `index`. Fails where the user's index cannot vouch
    /// for their files, and the caller then copies.
    pub(super) async fn weave(
        store: &Repo,
        checkout: &UserCheckout,
        commit: &str,
        index: &Path,
        overlay: Overlay,
    ) -> Result<Self> {
        // The user's index knows which files are unchanged. Its date tells git when to doubt that.
        let original = checkout.git_dir.join("index");
        let written = fs::metadata(&original)?.modified()?;
        fs::copy(&original, index)?;
        fs::File::options().write(true).open(index)?.set_modified(written)?;
        let git = store.git.with("GIT_INDEX_FILE", index);
        let run = |tree: &Path, args: &[&str]| {
            git.with("GIT_WORK_TREE", tree)
                .run(args)
                .dir(tree)
                .setting("core.bare", "false")
                .setting("core.untrackedCache", "false")
        };
        let (lower, upper) = (&overlay.lower, &overlay.upper);
        run(lower, &["read-tree", "-i", "--reset", commit]).bytes().await?;

        let changed =
            run(lower, &["diff-files", "--name-only", "-z", "--ignore-submodules"]).bytes();
        let hidden = async {
            let entries = run(lower, &["ls-files", "-v", "--stage", "-z"]).bytes().await?;
            let (lower, upper) = (lower.clone(), upper.clone());
            let hide =
                tokio::task::spawn_blocking(move || hide_untracked(&entries, &lower, &upper));
            hide.await.map_err(std::io::Error::from)?
        };
        let (changed, hidden) = tokio::join!(changed, hidden);
        let changed = hidden.and(changed)?;
        let supplied = fields(&changed).map(|path| as_path(path).to_owned()).collect();
        if !changed.is_empty() {
            run(upper, &["checkout-index", "--force", "--index", "-z", "--stdin"])
                .input(changed)
                .bytes()
                .await?;
        }
        Ok(Self { overlay, supplied })
    }

    /// Hides a path of the lower layer. Only for use before a sandbox has had the upper one.
    pub(super) fn hide(&self, path: &Path) -> Result<()> {
        whiteout(&self.overlay.upper.join(path))
    }

    /// Whether a change to a path was the user's, made in their checkout while the agent worked.
    pub(super) fn shows_through(&self, path: &Path, exists: bool) -> bool {
        let [upper, lower] = [&self.overlay.upper, &self.overlay.lower]
            .map(|layer| layer.join(path).symlink_metadata().is_ok());
        !upper && lower == exists && !self.supplied.contains(path)
    }
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Git's own list of untracked files would leave out nested repositories and special files.
fn hide_untracked(entries: &[u8], lower: &Path, upper: &Path) -> Result<()> {
    let (mut files, mut folders) = (HashSet::new(), HashSet::new());
    for entry in fields(entries) {
        let path = entry.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default();
        // Git does not look at a file with another flag, and what a filter wrote, such as a
        // decrypted file, is not what was committed.
        let filters = || {
            fs::read(lower.join(as_path(path)))
                .map_or(true, |text| text.windows(7).any(|word| word == b"filter="))
        };
        if !entry.starts_with(b"H ")
            || entry.starts_with(b"H 160000")
            || (path.ends_with(b".gitattributes") && filters())
        {
            return Err(doubtful());
        }
        files.insert(path);
        let parents = (0..path.len()).rev().filter(|end| path[*end] == b'/');
        for end in parents {
            if !folders.insert(&path[..end]) {
                break;
            }
        }
    }
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(lower.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let name = path.as_os_str().as_bytes();
            // Where a file stands in place of a folder, or the reverse, the upper layer's wins.
            if folders.contains(name) {
                pending.extend(entry.file_type()?.is_dir().then_some(path));
            } else if !files.contains(name) && name != b".git" {
                if name.ends_with(b".gitattributes") {
                    return Err(doubtful());
                }
                whiteout(&upper.join(path))?;
            }
        }
    }
    Ok(())
}

fn doubtful() -> GitError {
    GitError::Unusable("the checkout's files may differ from its index".into())
}

fn whiteout(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(mknod(path, SFlag::S_IFCHR, Mode::empty(), 0).map_err(std::io::Error::from)?)
}
