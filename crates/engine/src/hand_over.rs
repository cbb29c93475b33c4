//! An agent's commits, for a user's script to publish.

use std::path::{Path, PathBuf};
use std::{fs, io};

use harness_forge::Readers;
use harness_git::{Layout, Workspace};
use harness_model::Error;
use harness_model::change::branch_prefix;
use harness_model::job::Job;

use crate::context::Repository;
use crate::task::Task;

/// A repository that no sandbox has had, at the agent's commits if the push policy admits them.
/// `meant_for` is the branch that the script will have them merged into, if that is known.
pub async fn copy_for_script(
    task: &Task<'_>,
    job: &Job,
    meant_for: Option<&str>,
) -> Result<Option<Workspace>, Error> {
    let (ctx, forges) = (task.ctx, &task.host().forges);
    let (Some(base), Some(code)) = (&job.pins.base, &ctx.scope.code) else { return Ok(None) };
    let Some(Repository { source, default_branch }) = ctx.repository().await? else {
        return Ok(None);
    };
    let pull = match job.target.pull() {
        Some(item) => Some(forges.code(code)?.pull(item).await?),
        None => None,
    };
    let (branch, head) = (pull.as_ref().map(Layout::branch_of), job.pins.head.as_deref());
    let base_branch = pull.as_ref().map_or(default_branch, |pull| &pull.base_branch).clone();
    for commit in head.into_iter().chain([base.as_str()]) {
        source.obtain(commit).await?;
    }
    let mut layout = Layout::new(&base_branch, base, branch.as_ref().unwrap_or(&base_branch), head);
    if let Some(commits) = task.checked_commits(job).await?.map_err(Error::Refused)? {
        let change = harness_publish::for_script(
            forges,
            code,
            (pull, meant_for),
            (&commits, &task.def.grant),
        )
        .await?;
        let chosen = change.branch.clone().filter(|name| is_plain(name) && *name != base_branch);
        layout.branch =
            branch.or(chosen).unwrap_or_else(|| branch_prefix(job, &ctx.scope) + &job.agent);
        layout.start.clone_from(&change.head);
    }
    let copy = Workspace::for_script(source, layout, &task.author(), &ctx.remote().await?).await?;
    remove_escaping_links(copy.dir()).map_err(|error| Error::io("prepare", copy.dir(), &error))?;
    Ok(Some(copy))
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
