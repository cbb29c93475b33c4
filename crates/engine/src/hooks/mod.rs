//! A user's own scripts around an agent, by fullsend's protocol.
//!
//! They are trusted code, run on the host with the job's secrets. What they are given of the
//! agent's work is not: it is copied, masked and rebuilt first.

mod fetch;
pub mod helpers;
mod room;
mod skip;
mod variables;
mod work;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use harness_model::hooks::{Hooks, is_secret};
use harness_model::text::shell_word;
use harness_model::{Env, Secret, text};
use harness_runtime::RESULT_FILE;
use serde_json::Value;
use tempfile::TempDir;

pub use self::fetch::fetch_skill;
pub(crate) use self::variables::with_tokens;
pub(crate) use self::work::{METRICS, OUTPUT};
use crate::host_command::{self, Ended};
use crate::receipts::{self, Entry};
use crate::{Error, Run, Status, run_dir};

const PREFLIGHT_TIME: Duration = Duration::from_secs(30);
const FEEDBACK_BYTES: usize = 10 << 10;
const SHOWN_BYTES: usize = 2_000;
const LOG: &str = "scripts.log";
const SCHEMA_VARIABLE: &str = "FULLSEND_OUTPUT_SCHEMA";

/// The commands that scripts and prompts call.
const HELPERS: [(&str, &str); 2] =
    [("fullsend", "fullsend"), ("fullsend-check-output", "check-result")];

/// An agent's hooks, made ready for one job.
pub(crate) struct Scripts {
    hooks: Hooks,
    /// Holds `config`, `bin`, and a folder for each script that runs.
    dir: TempDir,
    /// The host's and the job's, which `${NAME}` reads.
    variables: Env,
    /// Those, and `env.runner`.
    runner: Env,
    /// The App's token that they hold.
    minted: Option<Secret>,
}

impl Scripts {
    fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    fn result_name(&self) -> &str {
        let name = self.runner.get("FULLSEND_OUTPUT_FILE").map(Path::new);
        name.and_then(|name| name.file_name()?.to_str()).unwrap_or(RESULT_FILE)
    }

    fn command(&self, script: &str) -> tokio::process::Command {
        let path = self.path("config").join(script);
        let has_interpreter = self.hooks.files.get(script).is_some_and(|content| {
            [&b"#!"[..], b"\x7fELF"].iter().any(|magic| as_saved(content).starts_with(magic))
        });
        let mut command = self.program(if has_interpreter { &path } else { Path::new("sh") });
        command.args((!has_interpreter).then_some(path));
        command
    }

    fn program(&self, program: &Path) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        let search = format!(
            "{}:{}",
            self.path("bin").display(),
            self.runner.get("PATH").unwrap_or("/usr/bin:/bin")
        );
        command.env_clear().envs(self.runner.iter()).env("PATH", search);
        if !self.hooks.free_form || !self.hooks.runner_env.contains_key(SCHEMA_VARIABLE) {
            command.env(SCHEMA_VARIABLE, self.path("schema.json"));
        }
        command
    }
}

impl Run<'_> {
    /// `None` for an agent with no hooks.
    pub(crate) async fn scripts(&mut self) -> Result<Option<Arc<Scripts>>, Error> {
        let (None, Some(hooks)) = (&self.scripts, self.def.hooks.clone()) else {
            return Ok(self.scripts.clone());
        };
        let root = run_dir::temp_root(&self.host.env);
        let dir = run_dir::private_temp_dir(&root, "harness-scripts-")?;
        for (path, content) in &hooks.files {
            write_program(&dir.path().join("config"), path, &as_saved(content))?;
        }
        let own = std::env::current_exe().map_err(Error::failed)?;
        write_helpers(&dir.path().join("bin"), &own.to_string_lossy())?;
        run_dir::write_files(dir.path(), [("schema.json", self.schema.to_string().as_bytes())])?;
        let minted = self.app_token(&hooks).await?;
        let variables = self.variables(&hooks, dir.path(), minted.as_ref()).await?;
        let mut runner = variables.clone();
        for (name, written) in &hooks.runner_env {
            runner.set(name, self.expand(written, &variables)?);
        }
        variables::secrets(&runner).filter_map(|name| runner.secret(name)).for_each(|secret| {
            self.host.masker.add(secret);
        });
        self.scripts = Some(Arc::new(Scripts { hooks, dir, variables, runner, minted }));
        Ok(self.scripts.clone())
    }

    /// The preflight check and the pre-script. Gives the reason, if the run is to be skipped.
    pub(crate) async fn pre_script(&mut self) -> Result<Option<String>, Error> {
        let Some(scripts) = self.scripts().await? else { return Ok(None) };
        if let Some(line) = scripts.hooks.preflight.as_ref().filter(|_| !self.rehearsal) {
            let mut command = scripts.program(Path::new("sh"));
            command.args(["-c", line]).current_dir(&self.host.current_dir);
            let ended = self.execute("preflight_check", command, PREFLIGHT_TIME).await?;
            self.require_success("preflight_check", &ended)?;
        }
        let Some(script) = &scripts.hooks.pre else { return Ok(None) };
        if self.rehearsal {
            self.warn(&format!("{script} did not run, as this is a dry run"));
            return Ok(None);
        }
        let file = scripts.path("pre-script-output");
        run_dir::write_files(scripts.dir.path(), [("pre-script-output", &[][..])])?;
        let mut command = scripts.command(script);
        command.env("FULLSEND_PRESCRIPT_OUTPUT", &file).current_dir(&self.host.current_dir);
        let ended = self.execute(script, command, self.def.timeout).await?;
        if ended.code != Some(skip::STATUS) {
            self.require_success(script, &ended)?;
        }
        let said = skip::Said::read(&file, &ended)
            .map_err(|why| Error::failed(format!("the output file of {script}: {why}")))?;
        said.relay(self.host)?;
        // The script may have changed what was read before it.
        self.host.forges.forget();
        Ok(said.reason().map(|reason| self.host.masker.mask(&reason).into_owned()))
    }

    /// What the validation script has against a result whose files are in the run directory.
    pub(crate) async fn objection(
        &mut self,
        result: &Value,
        attempt: u32,
    ) -> Result<Option<String>, Error> {
        let Some(scripts) = self.scripts().await? else { return Ok(None) };
        let Some(script) = &scripts.hooks.validation else { return Ok(None) };
        let work = self.lay_out(&scripts, result, attempt).await?;
        let mut command = scripts.command(script);
        command.current_dir(&work.iteration).env("FULLSEND_RUN_DIR", work.run.path());
        command.env("TARGET_REPO_DIR", work.repository());
        for (name, value) in scripts.runner.iter().filter(|_| self.rehearsal) {
            if is_secret(name) || self.host.masker.find(value.as_bytes()).is_some() {
                command.env_remove(name);
            }
        }
        let ended = self.execute(script, command, self.def.timeout).await?;
        let printed = if scripts.hooks.silent { String::new() } else { ended.printed() };
        let printed = self.host.masker.mask(&printed);
        let objection = format!("{script} {ended}\n{}", text::truncate(&printed, FEEDBACK_BYTES));
        Ok((ended.code != Some(0)).then(|| objection.trim_end().to_owned()))
    }

    pub(crate) async fn post_script(&mut self, result: &Value) -> Result<(), Error> {
        let Some(scripts) = self.scripts().await? else { return Ok(()) };
        let Some(script) = &scripts.hooks.post else { return Ok(()) };
        if self.dry_run {
            self.report.status = Status::Planned;
            self.report.reason = Some(format!("{script} runs when this directory is applied"));
            return Ok(());
        }
        let summary = format!("run {script}");
        let succeeded = |entry| matches!(entry, Entry::Wrote { summary: it, .. } if it == summary);
        if receipts::read(self.dir.path())?.into_iter().map(|it| it.entry).any(succeeded) {
            if self.report.effects.is_empty() {
                self.report.status = Status::NoChange;
            }
            self.report.reason = Some(format!("{script} has already run"));
            return Ok(());
        }
        let work = self.lay_out(&scripts, result, 1).await?;
        let mut command = scripts.command(script);
        // The first token may have expired while the agent worked.
        if let Some((old, new)) = scripts.minted.as_ref().zip(self.app_token(&scripts.hooks).await?)
        {
            let holders = scripts.runner.iter().filter(|(_, value)| value.contains(old.expose()));
            command.envs(holders.map(|(name, it)| (name, it.replace(old.expose(), new.expose()))));
        }
        command.current_dir(work.run.path()).env("FULLSEND_RUN_DIR", work.run.path());
        command.env("REPO_DIR", work.repository());
        command.env("FULLSEND_VALIDATED_ITERATION_DIR", work.iteration.join(OUTPUT));
        let why = "what a script writes is not recorded".to_owned();
        self.receipts.add(Entry::Lasting { summary: summary.clone(), why });
        let ended = self.execute(script, command, self.def.timeout).await?;
        self.require_success(script, &ended)?;
        self.receipts.add(Entry::Wrote { summary, url: None });
        (self.report.status, self.report.reason) = (Status::Done, Some(format!("{script} ran")));
        Ok(())
    }

    async fn execute(
        &mut self,
        name: &str,
        command: tokio::process::Command,
        limit: Duration,
    ) -> Result<Ended, Error> {
        let ended = host_command::run(self.host, name, command, limit).await?;
        let path = self.dir.path().join(LOG);
        let mut log = run_dir::read_regular(&path, run_dir::MAX_RESULT_BYTES).unwrap_or_default();
        log.extend(
            self.host.masker.mask(&format!("{}\n{name} {ended}\n", ended.printed())).bytes(),
        );
        self.dir.write(LOG, &log)?;
        Ok(ended)
    }

    /// What it printed goes to our log alone, since an error may be posted.
    fn require_success(&mut self, name: &str, ended: &Ended) -> Result<(), Error> {
        if ended.code == Some(0) {
            return Ok(());
        }
        let printed = self.host.masker.mask(&ended.printed()).into_owned();
        let tail = harness_model::text::tail(&printed, SHOWN_BYTES);
        if !tail.is_empty() {
            self.warn(&format!("{name} printed: {tail}"));
        }
        Err(Error::failed(format!("{name} {ended}; {LOG} in the run directory has its output")))
    }
}

/// Text without a byte order mark and with LF line ends, which a shell needs.
fn as_saved(content: &[u8]) -> Vec<u8> {
    match str::from_utf8(content) {
        Ok(text) => text.trim_start_matches('\u{feff}').replace("\r\n", "\n").into_bytes(),
        Err(_) => content.to_vec(),
    }
}

fn write_program(root: &Path, name: &str, content: &[u8]) -> Result<(), Error> {
    run_dir::write_files(root, [(name, content)])?;
    let path = root.join(name);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))
        .map_err(|error| Error::io("write", &path, &error))
}

fn write_helpers(bin: &Path, harness: &str) -> Result<(), Error> {
    HELPERS.iter().try_for_each(|(name, command)| {
        let script = format!("#!/bin/sh\nexec {} {command} \"$@\"\n", shell_word(harness));
        write_program(bin, name, script.as_bytes())
    })
}
