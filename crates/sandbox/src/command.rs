//! The last steps before the command, on either backend.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::fstat;
use nix::unistd::{chdir, dup2_stderr, dup2_stdin, dup2_stdout, setsid};

use crate::error::{Error, Result, Step};
use crate::{Spec, channel, filter, ruleset};

pub(crate) struct Launch<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) stdio: Vec<OwnedFd>,
    /// From the supervisor, which says when the command may begin.
    pub(crate) control: &'a UnixStream,
    /// To the keeper.
    pub(crate) report: UnixStream,
    pub(crate) landlock_abi: Option<u32>,
    pub(crate) task_ceiling: u64,
    pub(crate) in_cgroup: bool,
}

impl Launch<'_> {
    /// Confines this process, hands `descriptors` to the keeper, and becomes the command.
    pub(crate) fn exec(&self, descriptors: Vec<OwnedFd>) -> i32 {
        if let Err(error) = self.confine(descriptors) {
            return self.fail(error);
        }
        let Some((program, arguments)) = self.spec.command.split_first() else { return 0 };
        if let Err(error) = channel::receive::<()>(self.control).step("hear from the supervisor") {
            return self.fail(error);
        }
        let env = self.spec.env.iter().cloned();
        let cause = Command::new(program).args(arguments).env_clear().envs(env).exec();
        let hint = match (cause.kind(), &self.spec.programs) {
            (std::io::ErrorKind::PermissionDenied, Some(_)) => "is it in `process.binaries`?",
            _ => "is it on PATH, executable, and in a folder that the policy lists?",
        };
        self.fail(Error::Command(format!("cannot run {program:?}: {cause}; {hint}")))
    }

    pub(crate) fn fail(&self, error: Error) -> i32 {
        // If this is lost, the keeper sees the socket close or the status, and fails as well.
        let _ = channel::send(&self.report, &Err::<(), _>(error), &[]);
        125
    }

    fn confine(&self, mut descriptors: Vec<OwnedFd>) -> Result<()> {
        // With no controlling terminal, nothing can be typed into the user's shell.
        setsid().step("start a session")?;
        SigSet::empty().thread_set_mask().step("unblock signals")?;
        // Through the host's mount, root could change the mode of the host's /dev/null.
        let null = File::open("/dev/null").step("open /dev/null")?;
        let is_null = fstat(&self.stdio[0]).map(|input| input.st_rdev)
            == fstat(&null).map(|null| null.st_rdev);
        dup2_stdin(if is_null { null.as_fd() } else { self.stdio[0].as_fd() })
            .and_then(|()| dup2_stdout(&self.stdio[1]))
            .and_then(|()| dup2_stderr(&self.stdio[2]))
            .step("connect the standard streams")?;
        for (resource, wanted) in [
            (Resource::RLIMIT_CORE, 0),
            (Resource::RLIMIT_FSIZE, self.spec.limits.file_bytes),
            (Resource::RLIMIT_NPROC, self.task_ceiling),
        ] {
            getrlimit(resource)
                .and_then(|(soft, hard)| setrlimit(resource, soft.min(wanted), hard.min(wanted)))
                .step(format_args!("set {resource:?}"))?;
        }
        drop_capabilities()?;
        chdir(&self.spec.workdir).step(format_args!("enter {}", self.spec.workdir.display()))?;
        prctl::set_no_new_privs().step("set no_new_privs")?;
        ruleset::enforce(self.spec, self.landlock_abi)?;
        // Last, since from here on some calls wait for a keeper that does not listen yet.
        descriptors.extend(filter::install(self.spec, self.landlock_abi)?);
        channel::send(&self.report, &Ok::<_, Error>(self.in_cgroup), &descriptors)
            .step("report to the keeper")
    }
}

pub(crate) fn drop_capabilities() -> Result<()> {
    use caps::CapSet::{Bounding, Effective, Inheritable, Permitted};
    // Without CAP_SETPCAP the bounding set stays, and no_new_privs keeps it out of reach.
    if caps::has_cap(None, Effective, caps::Capability::CAP_SETPCAP).unwrap_or(false) {
        for capability in caps::all() {
            // A capability that this kernel does not know gives an error and is not held.
            let _ = caps::drop(None, Bounding, capability);
        }
    }
    [Inheritable, Effective, Permitted]
        .into_iter()
        .try_for_each(|set| caps::clear(None, set))
        .step("drop capabilities")
}
