//! Commands that trusted configuration runs outside the sandbox, and never in an agent's tree.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use harness_forge::Readers;
use harness_model::Env;
use harness_model::job::Job;
use harness_model::pull::GitRemote;

use super::subject::OUTCOME_FILE;
use crate::{Error, ProjectContext, host_command, run_dir};

/// The report of the first line that fails. `judged` is the last model step's verdict and reason.
pub(super) async fn run(
    ctx: &ProjectContext,
    job: &Job,
    (verdict, reason): &(String, String),
    lines: &[String],
    limit: Duration,
    checkout: Option<(&Path, &GitRemote)>,
) -> Result<Option<String>, Error> {
    let host = &ctx.host;
    let subject = super::subject::variables(host, job).await?;
    let folder = run_dir::private_temp_dir(&run_dir::temp_root(&host.env), "harness-tooling-")?;
    let root = folder.path();
    for (name, content) in ctx.config.tooling()? {
        run_dir::write_files(root, [(&*name, &*content)])?;
        std::fs::set_permissions(root.join(&name), PermissionsExt::from_mode(0o700))
            .map_err(|error| Error::io("write", root, &error))?;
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
            .envs(checkout.into_iter().flat_map(|(_, remote)| git_settings(&host.env, remote)))
            .env("HARNESS_START_DIR", &host.current_dir)
            .envs(&subject)
            .envs(token.map(|token| ("GH_TOKEN", token)))
            .env("LLMAW_TOOLING_ROOT", root)
            .env("OUTCOME_YAML", root.join(OUTCOME_FILE))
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

/// Variables that sign git in at `remote` alone, and keep it from running a file that a model wrote.
fn git_settings(env: &Env, remote: &GitRemote) -> Vec<(String, String)> {
    let mut settings = vec![
        ("core.hooksPath".to_owned(), "/dev/null".to_owned()),
        ("safe.bareRepository".to_owned(), "explicit".to_owned()),
    ];
    if let Some(authorization) = &remote.authorization {
        let (url, header) = (&remote.url, format!("Authorization: {}", authorization.expose()));
        settings.push((format!("http.{url}.extraHeader"), header));
        settings.push((format!("http.{url}.followRedirects"), "false".to_owned()));
    }
    let first: usize =
        env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    let count = ("GIT_CONFIG_COUNT".to_owned(), (first + settings.len()).to_string());
    let named = (first..).zip(settings).flat_map(|(index, (key, value))| {
        [(format!("GIT_CONFIG_KEY_{index}"), key), (format!("GIT_CONFIG_VALUE_{index}"), value)]
    });
    named.chain([count]).collect()
}
