//! The keeper's copy of a descriptor that the command has had.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{getpid, gettid};

/// The keeper needs descriptors of its own to count the command's processes.
const SPARE_DESCRIPTORS: u64 = 64;

/// The command can neither fill the keeper's table with these, nor make it wait for one to close.
pub(super) struct Held(ManuallyDrop<OwnedFd>);

impl Held {
    pub(super) fn new(fd: OwnedFd) -> nix::Result<Self> {
        let held = Self(ManuallyDrop::new(fd));
        // The kernel gives out the lowest number that is free.
        let in_use = u64::from(held.as_raw_fd().unsigned_abs());
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        if in_use + SPARE_DESCRIPTORS < limit { Ok(held) } else { Err(Errno::ENFILE) }
    }
}

impl Deref for Held {
    type Target = OwnedFd;

    fn deref(&self) -> &OwnedFd {
        &self.0
    }
}

impl AsFd for Held {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the descriptor is not used again.
        without_lingering(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

/// The last close of a socket with SO_LINGER waits for as long as that says, even if the socket is
/// only queued in the one that is closed. A signal ends the wait.
pub(super) fn without_lingering<T>(work: impl FnOnce() -> T) -> T {
    extern "C" fn wake(_: libc::c_int) {}
    // The first thread alone watches the limits, and there is one timer.
    if gettid() != getpid() {
        return work();
    }
    let ring_every = |microseconds| {
        let time = libc::timeval { tv_sec: 0, tv_usec: microseconds };
        let timer = libc::itimerval { it_interval: time, it_value: time };
        // SAFETY: `timer` outlives the call, which writes nothing.
        unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0usize) };
    };
    let action = SigAction::new(SigHandler::Handler(wake), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler does nothing.
    let _ = unsafe { sigaction(Signal::SIGALRM, &action) };
    let alarm = SigSet::from(Signal::SIGALRM);
    let _ = alarm.thread_unblock();
    ring_every(1_000);
    let outcome = work();
    ring_every(0);
    let _ = alarm.thread_block();
    outcome
}
