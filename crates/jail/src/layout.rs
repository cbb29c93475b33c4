//! Which of the host's paths a sandbox sees.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use harness_model::policy::Policy;
use harness_sandbox::{Access, Hidden, Share, is_writable};

use super::JailError;

/// Every sandbox has its own. A policy that lists one never gets the host's.
const PRIVATE: [&str; 9] = [
    "/tmp",
    "/dev",
    "/dev/shm",
    "/dev/pts",
    "/dev/ptmx",
    "/dev/fd",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Secret {
    pub(super) file: Hidden,
    /// It is in a tool's installation, where the tool looks for it even if it is not shared.
    pub(super) is_sought: bool,
}

#[derive(Default)]
pub(super) struct Layout {
    shares: Vec<Share>,
    /// To be readable, unless a share gives that or more already.
    offered: Vec<PathBuf>,
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    pub(super) secrets: Vec<Secret>,
}

/// Without symbolic links, as far as the path exists yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if path.is_absolute() => resolved(parent).join(name),
        _ => std::path::absolute(path).unwrap_or_else(|_| path.into()),
    })
}

/// Resolves many paths that share their folders, each folder once. It must not outlast a command,
/// which may change them.
#[derive(Default)]
pub(super) struct KnownPaths(RefCell<HashMap<PathBuf, PathBuf>>);

impl KnownPaths {
    pub(super) fn resolved(&self, path: &Path) -> PathBuf {
        if let Some(known) = self.0.borrow().get(path) {
            return known.clone();
        }
        let real = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if path.is_absolute() && !path.is_symlink() => {
                self.resolved(parent).join(name)
            }
            _ => resolved(path),
        };
        self.0.borrow_mut().insert(path.into(), real.clone());
        real
    }
}

/// The paths below `folder` that `pattern` stands for. A part of it may begin with `*`.
pub(super) fn expand(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((before, rest)) = pattern.split_once('*') else {
        return vec![if pattern.is_empty() { folder.into() } else { folder.join(pattern) }];
    };
    let (ending, after) = rest.split_once('/').unwrap_or((rest, ""));
    let entries = folder.join(before).read_dir().into_iter().flatten().flatten();
    let matching =
        entries.filter(|it| it.file_name().as_encoded_bytes().ends_with(ending.as_bytes()));
    matching.flat_map(|entry| expand(&entry.path(), after)).collect()
}

impl Layout {
    pub(super) fn of_policy(policy: &Policy) -> Result<Self, JailError> {
        let mut layout = Self::default();
        for (paths, access) in
            [(&policy.read_only, Access::Read), (&policy.read_write, Access::Write)]
        {
            for path in paths {
                layout.share_listed(path, access, policy.paths_required)?;
            }
        }
        Ok(layout)
    }

    /// The secrets that `shares` would show, or a tool would stop at: all but those that are named,
    /// or writable. Under Landlock a file that is not shared is still seen to exist.
    pub(super) fn hidden(&self, shares: &[Share]) -> Vec<Hidden> {
        let is_exposed = |Secret { file: Hidden { path, .. }, is_sought }: &&Secret| {
            (*is_sought || shares.iter().any(|share| path.starts_with(&share.source)))
                && !self.shares.iter().any(|share| share.at.starts_with(path))
                && !is_writable(shares, path)
        };
        self.secrets.iter().filter(is_exposed).map(|secret| secret.file.clone()).collect()
    }

    /// Whether a command can change where `path` leads.
    pub(super) fn can_redirect(&self, path: &Path, known: &KnownPaths) -> bool {
        path.ancestors().any(|step| is_writable(&self.shares, &known.resolved(step)))
    }

    fn share_listed(
        &mut self,
        path: &Path,
        access: Access,
        required: bool,
    ) -> Result<(), JailError> {
        if path.starts_with("/proc") || PRIVATE.iter().any(|own| path == Path::new(own)) {
            return Ok(());
        }
        match path.metadata() {
            // Entry by entry, to leave room for the private folders.
            Ok(_) if path.parent().is_none() => {
                (path.read_dir().into_iter().flatten().flatten())
                    .try_for_each(|entry| self.share_listed(&entry.path(), access, false))?
            }
            Ok(_) => self.share(path, access),
            Err(cause) if required => {
                return Err(JailError::Policy(format!(
                    "the policy lists {}: {cause}; create it, or set `landlock.compatibility` to \
                     `best_effort`",
                    path.display()
                )));
            }
            Err(_) => {}
        }
        Ok(())
    }

    pub(super) fn share(&mut self, path: &Path, access: Access) {
        let source = self.resolve_and_link(path, &KnownPaths::default());
        self.shares.push(Share { at: source.clone(), source, access });
    }

    pub(super) fn share_at(&mut self, path: &Path, at: &Path, access: Access) {
        self.shares.push(Share { source: resolved(path), at: at.into(), access });
    }

    pub(super) fn offer(&mut self, path: &Path, known: &KnownPaths) {
        if path.exists() {
            let source = self.resolve_and_link(path, known);
            self.offered.push(source);
        }
    }

    /// The name that was given keeps working inside, as a link.
    fn resolve_and_link(&mut self, path: &Path, known: &KnownPaths) -> PathBuf {
        let target = known.resolved(path);
        if let (true, Some(parent), Some(name)) =
            (path.is_absolute(), path.parent(), path.file_name())
            && target != path
        {
            let link = self.resolve_and_link(parent, known).join(name);
            if link != target && !self.links.iter().any(|(other, _)| *other == link) {
                self.links.push((link, target.clone()));
            }
        }
        target
    }

    /// Without those that change nothing, since each costs a mount.
    pub(super) fn shares(&self) -> Vec<Share> {
        let mut wanted = self.shares.clone();
        wanted.sort_by(|a, b| a.at.cmp(&b.at).then(b.access.cmp(&a.access)));
        wanted.dedup_by(|later, first| later.at == first.at);
        let mut offered: Vec<&PathBuf> = self.offered.iter().collect();
        offered.sort();
        for path in offered {
            if !wanted.iter().any(|share| share.at == share.source && path.starts_with(&share.at)) {
                wanted.push(Share { source: path.clone(), at: path.clone(), access: Access::Read });
            }
        }
        wanted
    }
}
