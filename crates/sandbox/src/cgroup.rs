//! Process and memory limits by cgroup v2, where a subtree has been delegated to us.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{geteuid, getpid};

use crate::{Limit, Limits};

/// Removed when dropped.
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    pub(crate) fn create(limits: Limits) -> Option<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        Self::create_in(
            &delegated(Path::new("/sys/fs/cgroup"), &membership, geteuid().as_raw())?,
            limits,
        )
    }

    fn create_in(parent: &Path, limits: Limits) -> Option<Self> {
        let path = parent.join(format!("harness-{}", getpid()));
        fs::create_dir(&path).ok()?;
        let cgroup = Self(path);
        fs::write(cgroup.0.join("pids.max"), limits.processes.to_string()).ok()?;
        fs::write(cgroup.0.join("memory.max"), limits.memory_bytes.to_string()).ok()?;
        // Absent on a kernel that does not account for swap.
        let _ = fs::write(cgroup.0.join("memory.swap.max"), "0");
        Some(cgroup)
    }

    /// Moves the calling process in. If that fails, the watchdog holds the limits alone.
    pub(crate) fn enter(&self) -> bool {
        fs::write(self.0.join("cgroup.procs"), "0").is_ok()
    }

    pub(crate) fn exceeded(&self) -> Option<Limit> {
        let happened = |file: &str, event: &str| {
            let events = fs::read_to_string(self.0.join(file)).unwrap_or_default();
            events.lines().any(|line| line.strip_prefix(event).is_some_and(|count| count != "0"))
        };
        let processes = happened("pids.events", "max ").then_some(Limit::Processes);
        processes.or_else(|| happened("memory.events", "oom_kill ").then_some(Limit::Memory))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// A cgroup that holds processes can have no children with controllers, so ours is a sibling. The
/// parent counts as delegated when an ordinary user owns it: root owns them all, and a sibling
/// would escape the limits that someone set on the job.
fn delegated(root: &Path, membership: &str, user: u32) -> Option<PathBuf> {
    let own = membership.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let parent = root.join(Path::new(own).parent()?);
    let controllers = fs::read_to_string(parent.join("cgroup.subtree_control")).ok()?;
    let offers = |wanted| controllers.split_whitespace().any(|name| name == wanted);
    let owner = parent.join("cgroup.procs").metadata().ok()?.uid();
    let unlimited =
        |file| fs::read_to_string(root.join(own).join(file)).is_ok_and(|l| l == "max\n");
    let ours = owner != 0 && owner == user;
    (ours && offers("pids") && offers("memory") && unlimited("memory.max")).then_some(parent)
}

/// On a plain folder that is laid out as the kernel's documentation describes.
#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { processes: 20, memory_bytes: 4096, file_bytes: 0 };

    #[test]
    fn only_a_users_own_subtree_with_no_limit_to_escape_is_used() {
        let root = tempfile::tempdir().unwrap();
        let slice = root.path().join("slice");
        fs::create_dir_all(slice.join("job")).unwrap();
        let write = |file, text| fs::write(slice.join(file), text).unwrap();
        write("cgroup.subtree_control", "cpu memory pids\n");
        write("cgroup.procs", "");
        write("job/memory.max", "max\n");
        let user = geteuid().as_raw().max(1);
        std::os::unix::fs::chown(slice.join("cgroup.procs"), Some(user), None).unwrap();
        let find = |user| delegated(root.path(), "1:cpu:/\n0::/slice/job\n", user);

        assert_eq!(find(user), Some(slice.clone()));
        assert_eq!(find(user + 1), None);
        write("job/memory.max", "1000\n");
        assert_eq!(find(user), None);
    }

    #[test]
    fn limits_are_written_and_events_read() {
        let parent = tempfile::tempdir().unwrap();
        let cgroup = Cgroup::create_in(parent.path(), LIMITS).unwrap();
        assert_eq!(fs::read_to_string(cgroup.0.join("pids.max")).unwrap(), "20");
        fs::write(cgroup.0.join("pids.events"), "max 0\n").unwrap();
        fs::write(cgroup.0.join("memory.events"), "max 7\noom_kill 0\n").unwrap();
        assert_eq!(cgroup.exceeded(), None);
        fs::write(cgroup.0.join("memory.events"), "max 7\noom_kill 1\n").unwrap();
        assert_eq!(cgroup.exceeded(), Some(Limit::Memory));
    }
}
