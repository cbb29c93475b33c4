//! The post phase's checks on the commits in a run directory.

use std::collections::BTreeSet;

use harness_model::change::{ChangeSet, RemoteBranch};
use harness_model::failure::Category;
use harness_model::guard::push::require_unprotected;
use harness_model::text;

use super::baseline::{self, Baseline, ScriptBase};
use super::history::{self, Commit, Touch};
use super::inspect::Authored;
use super::stored::{self, Record};
use super::{CheckedCommits, CommitContext, Result, commands, invalid};

use crate::Source;

/// Checks the run's commits against the forge as it is now, or else against `script_base`. The
/// same commits always give the same ids.
pub async fn check<'a>(
    source: &'a Source,
    ctx: &CommitContext<'_>,
    script_base: Option<ScriptBase<'_>>,
) -> Result<Option<CheckedCommits<'a>>> {
    if !stored::present(ctx.dir) {
        return Ok(None);
    }
    let change = verify(ctx, script_base).await.map_err(|failure| failure.masked(ctx.masker))?;
    Ok(change.map(|change| CheckedCommits::new(source, change)))
}

async fn verify(
    ctx: &CommitContext<'_>,
    script_base: Option<ScriptBase<'_>>,
) -> Result<Option<ChangeSet>> {
    let (store, record) = (&ctx.source.store, Record::read(ctx.dir)?);
    let start = script_base.map(|script_base| script_base.start);
    let baseline = match script_base {
        Some(script_base) => Baseline::at(ctx, script_base),
        None => baseline::from_forge(ctx, &record).await?,
    };
    let on_pull = ctx.job.target.pull().is_some();
    if let Some(other) = record
        .branch
        .as_ref()
        .filter(|name| start.is_none() && on_pull && !baseline.own.contains_key(*name))
    {
        return Err(Category::BranchMismatch.because(format!("The agent worked on {other}.")));
    }
    record.import(store, ctx.dir).await?;
    if let Some(start) = start
        && !store.contains(&record.head, start).await?
    {
        return Err(invalid(format!(
            "The edits do not build on {start}, where the scripts now are. Start a new run."
        )));
    }
    let (head, commits) = history::cleaned(store, &record.head, &baseline.known).await?;
    if commits.is_empty() {
        return Ok(None);
    }
    let earlier = replaced(ctx, &baseline, &record, &head, &commits).await?;
    let (mut change, net) = inspect(ctx, &baseline, head, &commits, &earlier).await?;

    let pushed = baseline.own.values().any(|tip| *tip == change.head);
    let passed = commands::run_checks(ctx, &baseline, &change.head, &net, pushed).await?;
    if let Some((tree, last)) = passed.rewritten.zip(commits.last()) {
        let head = last.remade(store, &tree, &last.parents()).await?;
        let commits = history::commits(store, &head, &baseline.known).await?;
        let net;
        (change, net) = inspect(ctx, &baseline, head, &commits, &earlier).await?;
        if net.is_empty() {
            return Err(Category::PreCommitBlocked.because("The checks undid the whole change."));
        }
    }
    if start.is_some() {
        // A script could follow one to a secret, or into .git.
        let net = history::net_change(store, &baseline.base, &change.head).await?;
        if let Some(link) = net.iter().find(|touch| touch.new.is_link()) {
            return Err(invalid(format!("{} is a link, which no script is given.", link.name())));
        }
    }
    (change.checks, change.warnings) = (passed.checks, passed.warnings);
    for (name, tip) in &baseline.own {
        let before = record
            .before
            .get(name)
            .or(baseline.start.as_ref().filter(|_| ctx.job.pins.branch.as_ref() == Some(name)));
        let theirs =
            history::commits(store, tip, &[baseline.base.clone(), change.head.clone()]).await;
        change.remote.push(RemoteBranch {
            name: name.clone(),
            head: tip.clone(),
            before: before.cloned(),
            has_change: store.contains(tip, &change.head).await?,
            fast_forward: store.contains(&change.head, tip).await?,
            only_ours: theirs.is_ok_and(|commits| commits.iter().all(Commit::is_ours)),
        });
    }
    change.built_on = record.built_on.into_keys().collect();
    change.branch = record.branch;
    Ok(Some(change))
}

/// Checks the ancestry, and gives the earlier commits of the branch that the agent rewrote.
async fn replaced(
    ctx: &CommitContext<'_>,
    baseline: &Baseline<'_>,
    record: &Record,
    head: &str,
    commits: &[Commit],
) -> Result<Vec<Commit>> {
    let store = &ctx.source.store;
    let on_base = store.contains(head, &baseline.base).await?;
    let off_course =
        || invalid("The commits build neither on the recorded base nor on the branch's own head.");
    let Some(start) = &baseline.start else {
        let continues =
            commits.iter().any(|commit| record.before.values().any(|tip| *tip == commit.id));
        return if on_base || continues { Ok(Vec::new()) } else { Err(off_course()) };
    };
    if store.contains(head, start).await? {
        return Ok(Vec::new());
    }
    if !on_base {
        return Err(off_course());
    }
    let earlier = history::commits(store, start, &[baseline.base.clone(), head.to_owned()]).await?;
    let replays: BTreeSet<_> = commits.iter().map(Commit::identity).collect();
    let lost = |old: &&Commit| {
        !old.is_ours() && old.parents().len() == 1 && !replays.contains(&old.identity())
    };
    match earlier.iter().find(lost) {
        Some(old) => Err(Category::BranchCollision
            .because(format!("The agent dropped {}, which is someone else's commit.", old.id))),
        None => Ok(earlier),
    }
}

/// Every check that needs no sandbox. Gives the net change too.
async fn inspect(
    ctx: &CommitContext<'_>,
    baseline: &Baseline<'_>,
    head: String,
    commits: &[Commit],
    earlier: &[Commit],
) -> Result<(ChangeSet, Vec<Touch>)> {
    let store = &ctx.source.store;
    let authored = Authored::new(commits, earlier);
    authored.scan(store, ctx.masker).await?;
    authored.refuse_sign_offs()?;
    let messages: Vec<String> = authored.commits.iter().map(|commit| commit.message()).collect();
    for (commit, message) in authored.commits.iter().zip(&messages) {
        if !text::closing_references(message).iter().all(|closing| baseline.may_close(closing)) {
            return Err(Category::ClosesOtherIssue
                .because(format!("The message of {} would close another issue.", commit.id)));
        }
    }

    // A merge can bring back a file's old content with no commit that touches it.
    let start = baseline.start.as_ref().unwrap_or(&baseline.base);
    let (before, net) = tokio::try_join!(
        history::net_change(store, &baseline.base, start),
        history::net_change(store, &baseline.base, &head)
    )?;
    let before: BTreeSet<_> = before.iter().map(Touch::outcome).collect();
    let changed = net.iter().filter(|touch| !before.contains(&touch.outcome()));
    let paths: BTreeSet<String> =
        authored.touches.iter().copied().chain(changed).map(Touch::name).collect();
    let paths = Vec::from_iter(paths);
    require_unprotected(&ctx.def.grant, &paths)?;
    Ok((
        ChangeSet { base: baseline.base.clone(), head, messages, paths, ..ChangeSet::default() },
        net,
    ))
}
