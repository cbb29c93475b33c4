//! The first keeper, forked before `main` has read anything, which saves loading the binary again.
//!
//! The only secrets in such a copy are in the environment, which it erases. It also takes a new
//! command line, since the sandbox can read that of its first process.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use nix::unistd::{ForkResult, Pid, dup2_stdin, dup2_stdout, fork};

use crate::keeper::{PROCESS_NAME, serve};

static WAITING: Mutex<Option<(UnixStream, Pid)>> = Mutex::new(None);

/// For a command that will need a sandbox. Call it before any variable or file is read. If it
/// cannot be done, the keeper is started as later ones are.
pub fn fork_first_keeper() {
    if let Ok(mut waiting) = WAITING.lock() {
        *waiting = fork_keeper();
    }
}

pub(crate) fn take() -> Option<(UnixStream, Pid)> {
    WAITING.lock().ok()?.take()
}

fn fork_keeper() -> Option<(UnixStream, Pid)> {
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    // By their numbers in proc_pid_stat(5). The second is a name, which may hold anything.
    let fields = Vec::from_iter(status.rsplit_once(") ")?.1.split(' '));
    let field = |number: usize| fields.get(number - 3)?.trim().parse::<usize>().ok();
    let (threads, arguments, variables) =
        (field(20)?, field(48)?..field(49)?, field(50)?..field(51)?);
    // A preloaded library may have read the environment, and would stand in for the keeper's calls.
    let is_preloaded = std::env::var_os("LD_PRELOAD").is_some();
    if threads != 1 || arguments.is_empty() || variables.start == 0 || is_preloaded {
        return None;
    }
    let (control, theirs) = UnixStream::pair().ok()?;
    let null = File::options().write(true).open("/dev/null").ok()?;
    // SAFETY: this process has one thread.
    if let ForkResult::Parent { child } = unsafe { fork() }.ok()? {
        return Some((control, child));
    }
    // SAFETY: the kernel has named both ranges, and the one thread never returns to their users.
    unsafe {
        libc::clearenv();
        overwrite(variables, "");
        overwrite(arguments, PROCESS_NAME);
    }
    let connected = dup2_stdin(&theirs).and_then(|()| dup2_stdout(&null));
    drop((control, theirs, null));
    let failed = connected.is_err() || serve().is_err();
    // SAFETY: `_exit` runs none of the exit handlers, which belong to the parent.
    unsafe { libc::_exit(failed.into()) }
}

/// # Safety
/// The range is writable memory that nothing else will use.
unsafe fn overwrite(range: Range<usize>, text: &str) {
    let start = std::ptr::with_exposed_provenance_mut::<u8>(range.start);
    // SAFETY: the caller vouches for the range.
    let bytes = unsafe { std::slice::from_raw_parts_mut(start, range.len()) };
    bytes.fill(0);
    let length = text.len().min(bytes.len().saturating_sub(1));
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
}
