//! Commands that trusted configuration runs outside the sandbox, and never in an agent's tree.

use std::time::Duration;

use harness_forge::Readers;
use harness_model::job::Job;

use crate::{Error, Host, host_command};

/// The report of the first line that fails.
pub(super) async fn run(
    host: &Host,
    job: &Job,
    lines: &[String],
    limit: Duration,
) -> Result<Option<String>, Error> {
    let subject = super::subject::variables(host, job).await?;
    for line in lines {
        let mut command = tokio::process::Command::new("sh");
        command
            .args(["-c", &format!("exec 2>&1\n{line}")])
            .current_dir(&host.current_dir)
            .envs(subject.iter().cloned())
            .env("HARNESS_TARGET_URL", host.forges.servers().target_url(&job.target))
            .envs(job.target.item().map(|item| ("HARNESS_TARGET_NUMBER", item.number.to_string())));
        let ended = host_command::run(host, "sh", command, limit).await?;
        if ended.code != Some(0) {
            let line = crate::changes::first_line(line);
            let report = format!("{}\n`{line}` {ended}.", ended.stdout);
            return Ok(Some(host.masker.mask(&report).into_owned()));
        }
    }
    Ok(None)
}
