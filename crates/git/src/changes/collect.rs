//! The end of the agent phase: the agent's commits go into the run directory.

use std::collections::BTreeMap;

use harness_model::change::{LEFTOVERS, branch_prefix};
use harness_model::failure::Category;

use super::export::{Uncommitted, export};
use super::history::{self, tree_of};
use super::inspect::Authored;
use super::stored::{self, Record};
use super::{CommitContext, Result};
use crate::{Layout, Workspace};

/// Keeps whatever the agent did to its repository. A fault in the commits is recorded for the post
/// phase to report; only a run directory that cannot be written is an error here.
pub async fn collect(ctx: &CommitContext<'_>, workspace: &Workspace) -> Result<()> {
    stored::clear(ctx.dir);
    match gather(ctx, workspace).await {
        Ok(None) => Ok(()),
        Ok(Some(record)) => record.write(ctx.dir),
        Err(failure) => {
            Record { blocked: Some(failure.masked(ctx.masker)), ..Record::default() }.write(ctx.dir)
        }
    }
}

async fn gather(ctx: &CommitContext<'_>, workspace: &Workspace) -> Result<Option<Record>> {
    let (store, layout) = (&ctx.source.store, &workspace.layout);
    let exported = export(ctx, workspace, Uncommitted::All, LEFTOVERS).await?;
    let Some(origin) = layout.pins.head.as_ref().or(layout.pins.base.as_ref()) else {
        return Ok(None);
    };
    if exported.head == *origin {
        return Ok(None);
    }

    let mut record = Record::default();
    if ctx.job.target.pull().is_none() {
        let prefix = branch_prefix(ctx.job);
        let own = layout.remote.iter().filter(|(name, _)| name.starts_with(&prefix));
        record.before = own.map(|(name, tip)| (name.clone(), tip.clone())).collect();
        record.built_on = built_on(ctx, layout, &exported.head, &prefix).await?;
    }
    let known = layout.pins.base.iter().chain(&layout.pins.head).chain(record.built_on.values());
    let known: Vec<String> = known.cloned().collect();

    let mut head = exported.head;
    let scanned = async {
        let (cleaned, commits) = history::cleaned(store, &head, &known).await?;
        head = cleaned;
        let earlier = match &layout.pins.head {
            Some(tip) => history::commits(store, tip, &[known[0].clone(), head.clone()]).await?,
            None => Vec::new(),
        };
        let same_files = tree_of(store, &head).await? == tree_of(store, origin).await?;
        if commits.is_empty()
            || (same_files && commits.iter().all(|commit| commit.parents().len() == 1))
        {
            return Ok(false);
        }
        Authored::new(&commits, &earlier).scan(store, ctx.masker).await.map(|()| true)
    };
    let scanned = scanned.await;
    if scanned == Ok(false) {
        return Ok(None);
    }
    // Commits that could not be scanned are treated like those that failed the scan.
    stored::keep(store, ctx.dir, &head, &known, scanned.is_err()).await?;
    scanned?;
    record.head = head;
    // Work on the base branch is only misplaced, unless it leaves out a pull request's commits.
    let misplaced = exported.branch.as_ref() == Some(&layout.base_branch)
        && store.contains(&record.head, origin).await?;
    record.branch = exported.branch.filter(|_| !misplaced);
    if record.branch.as_ref().is_some_and(|name| ctx.masker.find(name.as_bytes()).is_some()) {
        return Err(Category::SecretScan.because("The scan found a secret in the branch's name."));
    }
    Ok(Some(record))
}

/// The branch that the agent built on, if that is neither the base nor its own earlier work.
async fn built_on(
    ctx: &CommitContext<'_>,
    layout: &Layout,
    head: &str,
    prefix: &str,
) -> Result<BTreeMap<String, String>> {
    let (source, base) = (ctx.source, layout.pins.base.as_deref().unwrap_or_default());
    if layout.remote.len() == 1 || layout.pins.head.is_some() {
        return Ok(BTreeMap::new());
    }
    let beyond_base = source.merged_into(head, Some(base)).await?;
    let on_course = source.store.contains(head, base).await?
        || beyond_base.iter().any(|name| name.starts_with(prefix));
    let names = if on_course { beyond_base } else { source.merged_into(head, None).await? };
    let tips = names.into_iter().filter(|name| !name.starts_with(prefix));
    let tips: Vec<(&String, &String)> =
        tips.filter_map(|name| layout.remote.get_key_value(&name)).collect();
    let newest = tips.iter().filter(|(_, tip)| *tip == tips[0].1);
    Ok(newest.map(|(name, tip)| ((*name).clone(), (*tip).clone())).collect())
}
