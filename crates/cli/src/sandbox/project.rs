//! What `harness sandbox` takes from the working directory, and keeps for it.

use std::fmt::Write;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use harness_config::registries::{add_project_files, is_installed_package, names_registries};
use harness_model::Env;
use harness_model::policy::Policy;
use harness_record::run_dir::read_regular;
use sha2::{Digest, Sha256};

use super::tree;

const FILE_LIMIT: u64 = 32 << 20;
/// The shallowest are searched, so that a huge tree does not hold up the start.
const MAX_FOLDERS: usize = 20_000;

pub(super) fn with_lock_files(mut policy: Policy, env: &Env, workdir: &Path) -> Policy {
    if !policy.network.iter().any(|rule| rule.takes_lock_files) {
        return policy;
    }
    let (mut paths, mut folders) = (Vec::new(), 0);
    tree::walk(workdir, |folder, entries| {
        folders += 1;
        entries.retain(|(name, _)| {
            let name = name.to_string_lossy();
            paths.extend(names_registries(&name).then(|| folder.join(&*name)));
            folders < MAX_FOLDERS && name != ".git" && !is_installed_package(&name)
        });
    });
    let files = paths.iter().filter_map(|path| {
        Some((path.file_name()?.to_str()?, read_regular(path, FILE_LIMIT).ok()?))
    });
    add_project_files(&mut policy, env, files);
    policy
}

/// The project's own folder for downloads, if it can download any or has, and this machine lasts. No
/// two projects share one, since a command can put anything there.
pub(super) fn cache(policy: &Policy, env: &Env, workdir: &Path) -> Option<PathBuf> {
    if env.in_ci() {
        return None;
    }
    let in_home = || Some(Path::new(env.get("HOME")?).join(".cache"));
    let root = env.get("XDG_CACHE_HOME").map(PathBuf::from).or_else(in_home)?;
    let mut name = format!("{:.40}-", workdir.file_name()?.to_string_lossy());
    for byte in &Sha256::digest(workdir.as_os_str().as_encoded_bytes())[..12] {
        write!(name, "{byte:02x}").ok()?;
    }
    let folder = root.join("harness/sandbox").join(name);
    if policy.network.is_empty() && !folder.exists() {
        return None;
    }
    // A command that can write on the way there could make it a link to any other folder.
    let listed = policy.read_write.iter().filter(|listed| *listed != Path::new("/tmp"));
    let writable = Vec::from_iter(listed.flat_map(|it| it.canonicalize()).chain([workdir.into()]));
    let is_writable = |path: PathBuf| writable.iter().any(|it| path.starts_with(it));
    if !root.is_absolute() || folder.ancestors().flat_map(Path::canonicalize).any(is_writable) {
        return None;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok().map(|()| folder)
}
