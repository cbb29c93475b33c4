//! Which of the host's paths a sandbox sees.

use std::path::{Path, PathBuf};

use harness_model::Env;
use harness_model::policy::Policy;
use harness_sandbox::{Access, Overlay, Share, is_writable};
use nix::unistd::{AccessFlags, access};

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

/// Policies share /etc whole. Root reads the first of these with no capability, and the last may
/// hold the passwords of a registry or a proxy.
const SYSTEM_SECRETS: [&str; 11] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/gitlab-runner",
    "/etc/environment",
    "/etc/pip.conf",
    "/etc/npmrc",
    "/usr/local/etc/npmrc",
];
const SSH_HOST_KEYS: [&str; 3] = ["rsa", "ecdsa", "ed25519"];

#[derive(Default)]
pub(super) struct Layout {
    shares: Vec<Share>,
    /// To be readable, unless a share gives that or more already.
    offered: Vec<PathBuf>,
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) overlays: Vec<Overlay>,
}

/// Without symbolic links, as far as the path exists yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if path.is_absolute() => resolved(parent).join(name),
        _ => std::path::absolute(path).unwrap_or_else(|_| path.into()),
    })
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

    /// All but those that the policy names, or makes writable.
    pub(super) fn hide_secrets(&mut self, host: &Env) {
        let keys = SSH_HOST_KEYS.map(|kind| format!("/etc/ssh/ssh_host_{kind}_key"));
        // Rust's container images keep this below /usr.
        let cargo = host.get("CARGO_HOME").map(|home| format!("{home}/credentials.toml"));
        for secret in SYSTEM_SECRETS.map(String::from).into_iter().chain(keys).chain(cargo) {
            if access(Path::new(&secret), AccessFlags::R_OK).is_ok() {
                let secret = resolved(Path::new(&secret));
                let listed = self.shares.iter().any(|share| share.at.starts_with(&secret));
                if !listed && !is_writable(&self.shares, &secret) {
                    self.hidden.push(secret);
                }
            }
        }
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
        let source = self.resolve_and_link(path);
        self.shares.push(Share { at: source.clone(), source, access });
    }

    pub(super) fn share_at(&mut self, path: &Path, at: &Path, access: Access) {
        self.shares.push(Share { source: resolved(path), at: at.into(), access });
    }

    pub(super) fn offer(&mut self, path: &Path) {
        if path.exists() {
            let source = self.resolve_and_link(path);
            self.offered.push(source);
        }
    }

    pub(super) fn overlay(&mut self, Overlay { lower, upper, work, at }: &Overlay, access: Access) {
        self.share(at, access);
        let [lower, upper, work, at] = [lower, upper, work, at].map(|path| resolved(path));
        self.overlays.push(Overlay { lower, upper, work, at });
    }

    /// The name that was given keeps working inside, as a link.
    fn resolve_and_link(&mut self, path: &Path) -> PathBuf {
        let target = resolved(path);
        if let (true, Some(parent), Some(name)) =
            (path.is_absolute(), path.parent(), path.file_name())
            && target != path
        {
            let link = self.resolve_and_link(parent).join(name);
            if link != target {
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
