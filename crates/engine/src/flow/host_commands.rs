//! Commands that trusted configuration runs outside the sandbox, and never in an agent's tree.

use std::path::Path;
use std::time::Duration;

use harness_forge::{Remote, set_git_config};
use harness_model::job::Job;
use harness_model::{Env, Error};
use harness_record::run_dir;

use super::subject::{OUTCOME_FILE, OUTCOME_VARIABLE};
use crate::host_command;
use crate::run::Runner;

/// The report of the first line that fails. `judged` is the last model step's verdict and reason.
pub(super) async fn run(
    Runner { ctx, extensions, .. }: Runner<'_>,
    job: &Job,
    (verdict, reason): &(String, String),
    lines: &[String],
    limit: Duration,
    checkout: Option<(&Path, &dyn Remote)>,
) -> Result<Option<String>, Error> {
    let host = &ctx.host;
    let mut subject = super::subject::variables(host, job).await?;
    let folder = run_dir::scratch_dir(&host.env, "harness-tooling-")?;
    let root = folder.path();
    for extension in extensions {
        subject.extend(extension.command_variables(&ctx.config, root)?);
    }
    if !verdict.is_empty() {
        let [verdict, reason] = [verdict, reason].map(|text| serde_json::json!(text));
        let outcome = format!("verdict: {verdict}\nreason: {reason}\n");
        run_dir::write_files(root, [(OUTCOME_FILE, outcome.as_bytes())])?;
    }
    let token = host.env.get("GH_TOKEN").or(host.env.get("GITHUB_TOKEN"));
    for line in lines {
        let mut command = tokio::process::Command::new("sh");
        command
            .args(["-c", &format!("exec 2>&1\n{line}")])
            .current_dir(checkout.map_or(&*host.current_dir, |(dir, _)| dir))
            .envs(host.env.iter())
            .env("HARNESS_START_DIR", &host.current_dir)
            .envs(&subject)
            .envs(token.map(|token| ("GH_TOKEN", token)))
            .env(OUTCOME_VARIABLE, root.join(OUTCOME_FILE))
            .env("HARNESS_TARGET_URL", host.target_url(job))
            .envs(job.target.item().map(|item| ("HARNESS_TARGET_NUMBER", item.number.to_string())));
        if let Some((_, remote)) = checkout {
            configure_git(command.as_std_mut(), &host.env, remote);
        }
        let ended = host_command::run(host, "sh", command, limit).await?;
        if ended.code != Some(0) {
            let line = harness_git::changes::first_line(line);
            let report = format!("{}\n`{line}` {ended}.", ended.stdout);
            return Ok(Some(host.masker.mask(&report).into_owned()));
        }
    }
    Ok(None)
}

/// Signs git in at `remote` alone, and keeps it from running a file that a model wrote.
fn configure_git(command: &mut std::process::Command, env: &Env, remote: &dyn Remote) {
    let count = env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    let count = set_git_config(command, count, "core.hooksPath", "/dev/null");
    let count = set_git_config(command, count, "safe.bareRepository", "explicit");
    remote.configure(command, count);
}
