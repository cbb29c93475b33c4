//! What is asked of the machine in the same way inside a sandbox and outside.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

/// Runs `work` on this thread. A search or a name lookup that is still going does not hold up the end.
pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(Box::pin(work));
    runtime.shutdown_background();
    Ok(outcome)
}

/// Reads a file that someone untrusted may have made: no link, pipe or device, and a bounded size.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let irregular = || io::Error::new(ErrorKind::InvalidInput, "it is not a regular file");
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(irregular());
    }
    // Without O_NONBLOCK, opening a named pipe would wait for ever.
    let file = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
    let facts = file.metadata()?;
    if !facts.is_file() {
        return Err(irregular());
    }
    let mut bytes = Vec::new();
    // Its size is looked at twice, since it may grow.
    if facts.len() > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let why = format!("it is larger than the limit of {} KiB", limit >> 10);
        return Err(io::Error::new(ErrorKind::FileTooLarge, why));
    }
    Ok(bytes)
}
