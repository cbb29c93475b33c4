//! Getting commits out of a working tree that a sandbox has had.

use std::time::Duration;

use harness_model::failure::Category;
use harness_model::policy::Policy;

use super::sandboxed::{run, sandbox};
use super::stored::{self, PACK_BYTES};
use super::{CommitContext, Result};
use crate::repo::lines;
use crate::{HEADS, Workspace};
use harness_jail::Access;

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
    ctx: &CommitContext<'_>,
    workspace: &Workspace,
    files: Uncommitted,
    message: &str,
) -> Result<Exported> {
    let (layout, out) = (&workspace.layout, ctx.source.scratch()?);
    let known: Vec<&String> =
        layout.pins.base.iter().chain(layout.remote.values()).chain([&layout.start]).collect();
    stored::write(&out.path().join("known"), lines(&known).as_bytes())?;

    let mut jail =
        sandbox(ctx, workspace, Policy { network: Vec::new(), ..ctx.def.policy.clone() })?;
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
        stored::import_pack(&ctx.source.store, pack, head).await?;
    }
    let branch = branch.trim().strip_prefix(HEADS).map(str::to_owned);
    Ok(Exported { head: head.to_owned(), branch })
}
