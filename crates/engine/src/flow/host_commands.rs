//! Commands that trusted configuration runs outside the sandbox, and never in an agent's tree.

use std::process::Stdio;
use std::time::Duration;

use harness_forge::Readers;
use harness_model::job::Job;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;

use crate::{Error, Host};

const KEPT_BYTES: usize = 64 << 10;

/// The report of the first line that fails.
pub(super) async fn run(
    host: &Host,
    job: &Job,
    lines: &[String],
    limit: Duration,
) -> Result<Option<String>, Error> {
    for line in lines {
        let mut child = tokio::process::Command::new("sh")
            .args(["-c", &format!("exec 2>&1\n{line}")])
            .current_dir(&host.current_dir)
            .env("HARNESS_TARGET_URL", host.forges.servers().target_url(&job.target))
            .envs(job.target.item().map(|item| ("HARNESS_TARGET_NUMBER", item.number.to_string())))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|error| Error::failed(format!("cannot start sh: {error}")))?;
        let _group = child.id().and_then(|id| i32::try_from(id).ok()).map(Group);
        let mut tail = Vec::new();
        let mut stdout = child.stdout.take();
        let finish = async {
            while let Some(stdout) = &mut stdout
                && stdout.take(KEPT_BYTES as u64).read_buf(&mut tail).await? > 0
            {
                tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
            }
            child.wait().await
        };
        let ending = tokio::select! {
            ended = tokio::time::timeout(limit, finish) => match ended {
                Ok(Ok(status)) if status.success() => continue,
                Ok(status) => format!("ended with {}", status.map_err(Error::failed)?),
                Err(_) => format!("was stopped after {} seconds", limit.as_secs()),
            },
            () = host.stopping() => return Err(Error::stopped()),
        };
        let report = format!("{}\n`{line}` {ending}.", String::from_utf8_lossy(&tail));
        return Ok(Some(host.masker.mask(&report).into_owned()));
    }
    Ok(None)
}

/// Ends whatever a command leaves running.
struct Group(i32);

impl Drop for Group {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.0), Signal::SIGKILL).ok();
    }
}
