//! Walks a working directory, which a sandbox may have filled with anything.

use std::ffi::OsString;
use std::fs::{self, FileType, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;

/// Fewer folders than this take less time to list than a thread takes to start.
const FOLDERS_FOR_A_THREAD: usize = 24;
/// Bounds the memory that listings take.
const FOLDERS_AT_ONCE: usize = 2048;

pub(super) type Entries = Vec<(OsString, FileType)>;

/// Shows `visit` each folder, the shallowest first, and then enters those among the entries that it
/// leaves. No link is followed.
pub(super) fn walk(root: &Path, mut visit: impl FnMut(&Path, &mut Entries)) {
    let mut level = vec![root.to_owned()];
    while !level.is_empty() {
        for folders in std::mem::take(&mut level).chunks(FOLDERS_AT_ONCE) {
            for (folder, mut entries) in folders.iter().zip(list_each(folders)) {
                visit(folder, &mut entries);
                let inner = entries.iter().filter(|(_, kind)| kind.is_dir());
                level.extend(inner.map(|(name, _)| folder.join(name)));
            }
        }
    }
}

fn list_each(folders: &[PathBuf]) -> Vec<Entries> {
    let in_turn = |folders: &[PathBuf]| Vec::from_iter(folders.iter().map(|it| list(it)));
    let threads = match folders.len() / FOLDERS_FOR_A_THREAD {
        0 | 1 => return in_turn(folders),
        wanted => thread::available_parallelism().map_or(1, usize::from).min(wanted),
    };
    thread::scope(|scope| {
        let mut parts = folders.chunks(folders.len().div_ceil(threads));
        let own = parts.next().unwrap_or_default();
        let begin =
            |part| (part, thread::Builder::new().spawn_scoped(scope, move || in_turn(part)));
        let others = Vec::from_iter(parts.map(begin));
        let mut all = in_turn(own);
        for (part, thread) in others {
            all.extend(thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| in_turn(part)));
        }
        all
    })
}

/// Also of a folder that can be entered but not listed, since git passes through such a one.
fn list(folder: &Path) -> Entries {
    let listing = folder.read_dir().ok().or_else(|| with_access(folder, || folder.read_dir().ok()));
    let entries = listing.into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?))).collect()
}

/// Does `work` while the owner of `folder` has every right to it.
pub(super) fn with_access<T>(folder: &Path, work: impl FnOnce() -> T) -> T {
    let mode =
        folder.symlink_metadata().ok().filter(|it| it.is_dir()).map(|it| it.permissions().mode());
    let Some(mode) = mode.filter(|mode| mode & 0o700 != 0o700) else { return work() };
    // In another user's folder this fails, and so would the sandbox's writes.
    let set = |mode| drop(fs::set_permissions(folder, Permissions::from_mode(mode)));
    set(mode | 0o700);
    let outcome = work();
    set(mode);
    outcome
}
