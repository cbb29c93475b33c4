//! A program that trusted configuration runs outside the sandbox, and never in an agent's tree.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use harness_model::Error;

use crate::host::Host;

const KEPT_BYTES: usize = 64 << 10;

pub struct Ended {
    /// `None` if a signal or the time limit ended it.
    pub code: Option<i32>,
    /// The end of each stream, not yet masked.
    pub stdout: String,
    stderr: String,
    how: String,
}

impl Ended {
    pub fn printed(&self) -> String {
        format!("{}{}", self.stdout, self.stderr).trim_end().to_owned()
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.how)
    }
}

/// Whatever it leaves running ends with it.
pub async fn run(
    host: &Host,
    name: &str,
    mut command: Command,
    limit: Duration,
) -> Result<Ended, Error> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|error| {
        Error::failed(format!("cannot start {name}: {error}; check the program in its first line"))
    })?;
    let group = child.id().and_then(|id| i32::try_from(id).ok()).map(Group);
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let (out, err) =
        (tail(child.stdout.take(), &mut stdout), tail(child.stderr.take(), &mut stderr));
    let wait = async {
        let status = child.wait().await;
        drop(group);
        status
    };
    let finish = async { tokio::join!(wait, out, err).0 };
    let (code, how) = tokio::select! {
        ended = tokio::time::timeout(limit, finish) => match ended {
            Ok(status) => status.map(|s| (s.code(), format!("ended with {s}"))).map_err(Error::failed)?,
            Err(_) => (None, format!("was stopped after {} seconds", limit.as_secs())),
        },
        () = host.stopping() => return Err(Error::stopped()),
    };
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Ended { code, stdout, stderr, how })
}

async fn tail(mut stream: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    while let Some(stream) = &mut stream
        && stream.take(KEPT_BYTES as u64).read_buf(kept).await.is_ok_and(|count| count > 0)
    {
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}

struct Group(i32);

impl Drop for Group {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.0), Signal::SIGKILL).ok();
    }
}
