//! What an agent left, made fit for a user's script to read.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use harness_forge::Readers;
use harness_model::change::branch_prefix;
use harness_model::mask::Masker;
use harness_runtime::{RESULT_FILE, ResultSchema};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Scripts;
use crate::context::Repository;
use crate::git::{Layout, Workspace};
use crate::record::trace::tool_calls;
use crate::{Error, Run, changes, run_dir};
use harness_jail::remove_tree;

/// The last attempt's output folder, in the run directory.
pub(crate) const OUTPUT: &str = "output";
pub(crate) const METRICS: &str = "metrics.json";
const MAX_OUTPUT_ENTRIES: usize = 1_000;
const MAX_OUTPUT_BYTES: u64 = 32 << 20;

/// fullsend's run folder. It is made anew, since a run directory may hold anything.
pub(super) struct LaidOut {
    pub run: TempDir,
    pub iteration: PathBuf,
    copy: Option<Workspace>,
}

impl LaidOut {
    /// Empty if the run had none.
    pub(super) fn repository(&self) -> &Path {
        self.copy.as_ref().map_or(Path::new(""), Workspace::dir)
    }
}

impl Run<'_> {
    /// An attempt's result, or what is wrong with it. `finished` is false if it was cut short.
    pub(crate) async fn judge(
        &mut self,
        checker: &ResultSchema,
        output: &Path,
        (attempt, finished): (u32, bool),
        building: Option<(&Repository, &Workspace)>,
    ) -> Result<Result<Value, Vec<String>>, Error> {
        let Some(scripts) = self.scripts.clone() else {
            return Ok(self.read_result(checker, &output.join(RESULT_FILE)));
        };
        if scripts.hooks.validation.is_some() || scripts.hooks.post.is_some() {
            self.dir.write_json(METRICS, &self.metrics(attempt))?;
        }
        let kept = self.dir.path().join(OUTPUT);
        remove_tree(&kept);
        let copied = copy_output(output, &kept, &self.host.masker);
        for entry in fs::read_dir(output).into_iter().flatten().flatten() {
            if entry.file_name() != RESULT_FILE && fs::remove_file(entry.path()).is_err() {
                remove_tree(&entry.path());
            }
        }
        if let Err(error) = copied {
            return Ok(Err(vec![format!("the output folder: {error}")]));
        }
        let named = Some(kept.join(scripts.result_name())).filter(|file| file.exists());
        let result = match self.read_result(checker, &named.unwrap_or(kept.join(RESULT_FILE))) {
            Ok(result) => result,
            Err(_) if scripts.hooks.free_form => json!({}),
            problems => return Ok(problems),
        };
        if !finished || scripts.hooks.validation.is_none() {
            return Ok(Ok(result));
        }
        if let Some((repository, workspace)) = building {
            remove_tree(&self.dir.path().join("changes"));
            changes::collect(&self.bench(repository), workspace).await?;
        }
        Ok(self.objection(&result, attempt).await?.map_or(Ok(result), |why| Err(vec![why])))
    }

    /// What all attempts so far have spent, under fullsend's names.
    fn metrics(&self, attempts: u32) -> Value {
        let usage = self.report.usage;
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        json!({
            "num_turns": usage.turns, "total_cost_usd": usage.cost_usd, "iterations": attempts,
            "tool_calls": tool_calls(self.dir.path()).len(), "model": self.report.model,
            "token_usage": {
                "input": usage.input_tokens.saturating_sub(cached), "output": usage.output_tokens,
                "cache_creation": usage.cache_write_tokens, "cache_read": usage.cache_read_tokens,
                "reasoning": 0,
            },
        })
    }

    pub(super) async fn lay_out(
        &mut self,
        scripts: &Scripts,
        result: &Value,
        attempt: u32,
    ) -> Result<LaidOut, Error> {
        let run = run_dir::private_temp_dir(scripts.dir.path(), "fs-")?;
        let iteration = run.path().join(format!("iteration-{attempt}"));
        let (kept, output) = (self.dir.path().join(OUTPUT), iteration.join(OUTPUT));
        let masker = &self.host.masker;
        copy_output(&kept, &output, masker).map_err(|error| Error::io("copy", &kept, &error))?;
        let stored =
            run_dir::read_regular(&self.dir.path().join(METRICS), run_dir::MAX_RESULT_BYTES);
        let stored = stored.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let metrics =
            masker.mask_live(&stored.unwrap_or_else(|| self.metrics(attempt))).to_string();
        run_dir::write_files(run.path(), [(METRICS, metrics.as_bytes())])?;
        if !scripts.hooks.free_form || *result != json!({}) {
            let text = masker.mask_live(result).to_string();
            // Whichever name a script reads, it finds the result that was checked.
            fs::remove_file(output.join(RESULT_FILE)).ok();
            run_dir::write_files(&output, [(scripts.result_name(), text.as_bytes())])?;
        }
        Ok(LaidOut { run, iteration, copy: self.clean_copy().await? })
    }

    /// A repository that no sandbox has had, at the agent's commits if they pass every check.
    async fn clean_copy(&mut self) -> Result<Option<Workspace>, Error> {
        let (ctx, pins) = (self.ctx, self.job.pins.clone());
        let (Some(base), Some(code)) = (&pins.base, &ctx.scope.code) else {
            return Ok(None);
        };
        let Some(Repository { source, default_branch }) = ctx.repository().await? else {
            return Ok(None);
        };
        let forge = ctx.host.forges.code(code)?;
        let (mut base_branch, mut branch) = (default_branch.clone(), None);
        if let Some(item) = self.job.target.pull() {
            let pull = forge.pull(item).await?;
            let own = pull.fork == Some(false);
            branch = Some(if own { pull.head_branch } else { format!("pull-{}", item.number) });
            base_branch = pull.base_branch;
        }
        let head = pins.head.as_deref();
        for commit in head.into_iter().chain([base.as_str()]) {
            source.obtain(commit).await?;
        }
        let mut layout =
            Layout::new(&base_branch, base, branch.as_ref().unwrap_or(&base_branch), head);
        if let Some(change) = changes::for_script(self.checked_changes().await?)? {
            let chosen = change.branch.filter(|name| is_plain(name) && *name != base_branch);
            let usual = || branch_prefix(&self.job) + &self.job.agent;
            layout.branch = branch.or(chosen).unwrap_or_else(usual);
            layout.start = change.head;
        }
        let remote = forge.git_remote(code).await?;
        let copy = Workspace::for_script(source, layout, &self.author(), &remote).await?;
        remove_escaping_links(copy.dir())
            .map_err(|error| Error::io("prepare", copy.dir(), &error))?;
        Ok(Some(copy))
    }
}

fn is_plain(branch: &str) -> bool {
    branch.starts_with(|c: char| c.is_ascii_alphanumeric())
        && branch.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c))
        && !branch.contains("..")
}

fn remove_escaping_links(top: &Path) -> io::Result<()> {
    let (mut folders, git) = (vec![top.to_owned()], top.join(".git"));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
            let is_inside = |real: PathBuf| real.starts_with(top) && !real.starts_with(&git);
            if kind.is_dir() && path != git {
                folders.push(path);
            } else if kind.is_symlink() && !path.canonicalize().is_ok_and(is_inside) {
                fs::remove_file(path)?;
            }
        }
    }
    Ok(())
}

/// Copies regular files alone, with secrets masked. One that cannot be masked is left out.
fn copy_output(from: &Path, to: &Path, masker: &Masker) -> io::Result<()> {
    let (mut entries, mut room) = (0, MAX_OUTPUT_BYTES);
    fs::create_dir_all(to)?;
    let present = from.symlink_metadata().is_ok_and(|found| found.is_dir());
    let mut folders = Vec::from_iter(present.then(|| (from.to_owned(), to.to_owned())));
    while let Some((from, to)) = folders.pop() {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
            entries += 1;
            if entries > MAX_OUTPUT_ENTRIES || kind.is_file() && entry.metadata()?.len() > room {
                let size = MAX_OUTPUT_BYTES >> 20;
                let limits = format!("it may hold {MAX_OUTPUT_ENTRIES} files and {size} MiB");
                return Err(io::Error::other(limits));
            }
            if kind.is_dir() {
                fs::create_dir(&target)?;
                folders.push((entry.path(), target));
            } else if kind.is_file() {
                let content = run_dir::read_regular(&entry.path(), room)?;
                room -= content.len() as u64;
                match str::from_utf8(&content) {
                    Ok(text) => fs::write(target, masker.mask(text).as_bytes())?,
                    Err(_) if masker.find(&content).is_none() => fs::write(target, content)?,
                    Err(_) => {}
                }
            }
        }
    }
    Ok(())
}
