//! Getting commits out of a working tree that a sandbox has had.

use std::time::Duration;

use harness_model::change::Category;
use harness_model::policy::Policy;

use super::commands::run;
use super::stored::{self, PACK_BYTES};
use super::{Bench, Result};
use crate::git::{HEADS, Workspace, lines};
use harness_jail::{Access, Jail};

const SCRIPT: &str = include_str!("export.sh");
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub(super) enum Uncommitted {
    All,
    Tracked,
}

pub(super) struct Exported {
    pub(super) head: String,
    pub(super) branch: Option<String>,
}

/// Runs git on the tree in a sandbox with no network, and takes the objects into the clean repository.
pub(super) async fn export(
    bench: &Bench<'_>,
    workspace: &Workspace,
    files: Uncommitted,
    message: &str,
) -> Result<Exported> {
    let (layout, out) = (&workspace.layout, bench.source.scratch()?);
    let known: Vec<&String> =
        layout.pins.base.iter().chain(layout.remote.values()).chain([&layout.start]).collect();
    stored::write(&out.path().join("known"), lines(&known).as_bytes())?;

    let mut jail =
        sandbox(bench, workspace, Policy { network: Vec::new(), ..bench.def.policy.clone() })?;
    jail.share(out.path(), Access::Write);
    let files = match files {
        Uncommitted::All => "all",
        Uncommitted::Tracked => "tracked",
    };
    let folder = out.path().to_string_lossy();
    let ran =
        run(&jail, &["sh", "-c", SCRIPT, "sh", &folder, &layout.start, files, message], TIME_LIMIT)
            .await?;
    if ran.status != 0 {
        let detail = format!("The agent left its repository unreadable.\n{}", ran.output);
        return Err(Category::InvalidCommits.because(detail));
    }

    let line = stored::read_regular(&out.path().join("head"), 4096)?;
    let line = String::from_utf8_lossy(&line);
    let (head, branch) = line.split_once(' ').unwrap_or((&line, ""));
    if head != layout.start {
        let pack = stored::read_regular(&out.path().join("pack"), PACK_BYTES)?;
        stored::import_pack(&bench.source.store, pack, head).await?;
    }
    let branch = branch.trim().strip_prefix(HEADS).map(str::to_owned);
    Ok(Exported { head: head.to_owned(), branch })
}

/// A sandbox of its own around a workspace. It has no route to a model.
pub(super) fn sandbox(bench: &Bench<'_>, workspace: &Workspace, policy: Policy) -> Result<Jail> {
    let policy = Policy { include_workdir: true, binaries: None, ..policy };
    let mut jail = Jail::new(bench.env, policy, workspace.dir())?;
    workspace.mount(&mut jail, Access::Write);
    Ok(jail)
}
