//! `harness scan`: the secret scan that guards the push, for the agent to run inside its sandbox.

use std::path::Path;

use harness_model::Env;
use harness_model::mask::Masker;

use super::inspect::Authored;
use super::{Result, history};
use crate::{GitError, Repo};

/// Scans the commits that the forge lacks, and the working tree as if it were one more.
pub async fn scan_own_work(env: &Env, dir: &Path) -> Result<()> {
    let repo = Repo::in_sandbox(env, dir);
    let scratch = tempfile::tempdir().map_err(GitError::from)?;
    let index = scratch.path().join("index");
    std::fs::copy(repo.dir.join("index"), &index).map_err(GitError::from)?;
    let git = repo.git.with("GIT_INDEX_FILE", &index);
    git.run(&["add", "--all", "--ignore-errors"]).dir(dir).output().await?;
    let tree = git.run(&["write-tree"]).text().await?;
    let head = git.run(&["commit-tree", "-p", "HEAD", "-m", "Scan", &tree]).text().await?;
    let known: Vec<String> = repo.refs("refs/remotes/").await?.into_values().collect();
    let commits = history::commits(&repo, &head, &known).await?;
    Authored::new(&commits, &[]).scan(&repo, &Masker::new([])).await
}
