//! Temporary folders that only their owner can enter.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harness_model::Env;
use nix::unistd::geteuid;

/// A GitHub runner empties its own folder after each job, even one that was killed.
pub fn temp_root(env: &Env) -> PathBuf {
    env.get("TMPDIR").or(env.get("RUNNER_TEMP")).unwrap_or("/tmp").into()
}

pub fn private_dir(parent: &Path, prefix: &str) -> io::Result<tempfile::TempDir> {
    let mode = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(prefix).permissions(mode).tempdir_in(parent)
}

const MANY_FILES: usize = 1_000;
const SCRATCH_SUFFIX: &str = ".scratch";
/// The lock on each of this process's scratch folders. The kernel lets go when the process ends.
static HELD: std::sync::Mutex<Vec<(PathBuf, fs::File)>> = std::sync::Mutex::new(Vec::new());

/// A private folder that [`remove_abandoned`] removes if this process is killed. `prefix` begins
/// with `harness-`.
pub fn scratch_dir(parent: &Path, prefix: &str) -> io::Result<tempfile::TempDir> {
    scratch_dir_named(parent, prefix, None)
}

/// The same, with `wanted` in place of the random part of its name unless that is in use.
pub(crate) fn scratch_dir_named(
    parent: &Path,
    prefix: &str,
    mut wanted: Option<&str>,
) -> io::Result<tempfile::TempDir> {
    let unusable = |error: io::Error| {
        let why = format!(
            "cannot make a folder in {}: {error}; set TMPDIR to a folder that you may write to",
            parent.display()
        );
        io::Error::new(error.kind(), why)
    };
    let (parent, mut builder) =
        (parent.canonicalize().map_err(unusable)?, tempfile::Builder::new());
    builder.prefix(prefix).suffix(SCRATCH_SUFFIX).permissions(Permissions::from_mode(0o700));
    loop {
        let named = wanted.take().and_then(|name| {
            remove_if_abandoned(&parent.join(format!("{prefix}{name}{SCRATCH_SUFFIX}")));
            builder
                .clone()
                .prefix(&format!("{prefix}{name}"))
                .rand_bytes(0)
                .tempdir_in(&parent)
                .ok()
        });
        let dir = named.map_or_else(|| builder.tempdir_in(&parent), Ok).map_err(unusable)?;
        // Where folders cannot be locked, nobody takes one for abandoned either.
        let lock = fs::File::open(dir.path()).inspect(|lock| _ = lock.lock());
        // Another process may have swept it before it was locked.
        if lock.as_ref().map_or(dir.path().exists(), |lock| is_at(lock, dir.path())) {
            let mut held = HELD.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            held.retain(|(path, _)| path.exists());
            held.push((dir.path().to_owned(), lock?));
            return Ok(dir);
        }
        _ = dir.keep();
    }
}

/// A name may have gone to another folder since this one was opened.
fn is_at(folder: &fs::File, path: &Path) -> bool {
    let identity = |about: io::Result<fs::Metadata>| about.ok().map(|it| (it.dev(), it.ino()));
    identity(folder.metadata()) == identity(path.symlink_metadata())
}

/// Removes the scratch folders that killed runs of this user have left.
pub fn remove_abandoned(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let is_scratch = entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with("harness-") && name.ends_with(SCRATCH_SUFFIX));
        if is_scratch {
            remove_if_abandoned(&entry.path());
        }
    }
}

fn remove_if_abandoned(scratch: &Path) {
    if scratch.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw())
        && let Ok(lock) = fs::File::open(scratch)
        && lock.try_lock().is_ok()
        && is_at(&lock, scratch)
    {
        discard(scratch);
    }
}

/// Removes a scratch folder. One with many files can take a minute, for which neither the next
/// phase nor a signal should wait, so it is left to a process of its own.
pub fn discard(scratch: &Path) {
    if !(has_many_files(scratch) && remove_later(scratch).is_ok_and(|started| started)) {
        remove_tree(scratch);
    }
}

fn has_many_files(root: &Path) -> bool {
    let (mut folders, mut count) = (vec![root.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            count += 1;
            if count > MANY_FILES {
                return true;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    false
}

/// The new name is still one that [`remove_abandoned`] knows, in case that process is ended.
fn remove_later(scratch: &Path) -> io::Result<bool> {
    const SCRIPT: &str = r#"command -v rm && mv -T "$0" "$1" || exit
        { rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }; } &"#;
    let name = scratch.file_name().unwrap_or_default().to_string_lossy();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).arg(scratch).arg(scratch.with_file_name(format!("harness-{name}")));
    shell.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").process_group(0);
    Ok(shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()?.success())
}

/// Removes a folder that a sandbox has used, as far as possible. Some, such as Go's module
/// cache, deny their own owner.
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
