//! The supervisor's handle on a sandbox.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use crate::callers::Callers;
use crate::error::{Result, Step};
use crate::keeper::PROCESS_NAME;
use crate::{Enforcement, Exit, Spec, channel, early};

/// Dropping it ends every process in the sandbox, and waits until they are gone.
pub struct Keeper {
    control: UnixStream,
    process: Pid,
    is_empty: AtomicBool,
}

pub struct Started {
    pub enforcement: Enforcement,
    /// One for each door if the sandbox has a network of its own, or else none.
    pub listeners: Vec<TcpListener>,
    pub callers: Callers,
}

impl Keeper {
    /// Call it early: the new process loads while the supervisor does other work.
    pub fn spawn() -> Result<Self> {
        let (control, process) = early::take().map_or_else(Self::load, Ok)?;
        Ok(Self { control, process, is_empty: false.into() })
    }

    fn load() -> Result<(UnixStream, Pid)> {
        let (control, theirs) = UnixStream::pair().step("make a socket pair")?;
        let process = Command::new("/proc/self/exe")
            .arg0(PROCESS_NAME)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .step("start the sandbox's keeper from /proc/self/exe")?;
        Ok((control, Pid::from_raw(process.id().cast_signed())))
    }

    /// Starts to build `spec`, whose command gets `stdio` as its input, output and error.
    pub fn build(self, spec: &Spec, stdio: &[OwnedFd; 3]) -> Result<Self> {
        channel::send(&self.control, spec, stdio).step("instruct the sandbox's keeper")?;
        Ok(self)
    }

    /// Lets the command begin once its sandbox is built. Until then the supervisor can prepare more.
    pub fn release(&self) {
        // This fails only when the keeper has gone, and `started` then says why.
        let _ = channel::send(&self.control, &(), &[]);
    }

    /// It becomes readable when `started`, or after that `exit`, will not block.
    pub fn news(&self) -> Result<OwnedFd> {
        Ok(self.control.try_clone().step("wait for the sandbox's keeper")?.into())
    }

    pub fn started(&self) -> Result<Started> {
        let (outcome, descriptors): (Result<Enforcement>, _) =
            channel::receive(&self.control).step("hear from the sandbox's keeper")?;
        let enforcement = outcome?;
        let mut descriptors = descriptors.into_iter();
        let callers = Callers::new(self.process, descriptors.next());
        Ok(Started { enforcement, listeners: descriptors.map(Into::into).collect(), callers })
    }

    /// By the time this returns, no process is left inside.
    pub fn exit(&self) -> Result<Exit> {
        let (exit, _) = channel::receive(&self.control).step("hear from the sandbox's keeper")?;
        self.is_empty.store(true, Ordering::Relaxed);
        exit
    }

    /// Asks for the end of every process inside. `exit` still answers.
    pub fn stop(&self) {
        // This fails only when the keeper has gone already.
        let _ = self.control.shutdown(std::net::Shutdown::Write);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.stop();
        // After `exit`, the keeper only waits for the kernel to tidy up, and nobody else need.
        let keeper = self.process;
        let reap = move || while waitpid(keeper, None) == Err(Errno::EINTR) {};
        let reap_later = || std::thread::Builder::new().spawn(reap);
        if !*self.is_empty.get_mut() || reap_later().is_err() {
            reap();
        }
    }
}
