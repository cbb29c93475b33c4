//! The post phase's judgement of the commits in a run directory.

use std::collections::{BTreeMap, BTreeSet};

use harness_model::change::{Category, ChangeSet, Changes, RemoteBranch, branch_prefix};
use harness_model::text::{self, Closing, ClosingProject};
use harness_model::{Item, Project};

use super::history::{self, Commit, Touch};
use super::inspect::Authored;
use super::stored::{self, Record};
use super::{Bench, Result, commands, invalid, unreachable_forge};
use crate::git::{Source, commit_id};

/// Checks the run's commits against the forge as it is now. The same commits always give the same ids.
pub async fn check(bench: &Bench<'_>) -> Changes {
    check_from(bench, None).await
}

/// Where a user's script, and not the forge, has the commits begin.
#[derive(Clone, Copy)]
pub(crate) struct Footing<'a> {
    pub start: &'a str,
    /// The default branch's commit. `start` may hold an earlier run's edits, so it sets no check.
    pub rules: &'a str,
}

pub(crate) async fn check_from(bench: &Bench<'_>, footing: Option<Footing<'_>>) -> Changes {
    if !stored::present(bench.dir) {
        return Changes::None;
    }
    match judge(bench, footing).await {
        Ok(Some(change)) => Changes::Checked(change),
        Ok(None) => Changes::None,
        Err(failure) => Changes::Blocked(bench.masked(failure)),
    }
}

/// The commits, if a user's script may have them.
pub(crate) fn for_script(changes: Changes) -> Result<Option<ChangeSet>> {
    match changes {
        Changes::None => Ok(None),
        // The message is posted, and even the place of a secret helps someone who wants it.
        Changes::Blocked(failure) if failure.category == Category::SecretScan => {
            Err(failure.category.because("a commit holds a secret"))
        }
        Changes::Blocked(failure) => Err(failure.category.because(failure.to_string())),
        Changes::Checked(change) => Ok(Some(change)),
    }
}

/// What the forge, and not the run directory, says that the commits stand on.
pub(super) struct Ground<'a> {
    /// The target, if it is an issue.
    issue: Option<&'a Item>,
    project: &'a Project,
    /// Of the pull request, if that is the target.
    description: String,
    pub(super) base_branch: String,
    /// The recorded tip of the branch that the work is meant for.
    pub(super) base: String,
    /// The commit whose files say what is checked.
    pub(super) rules: String,
    /// The recorded head of the pull request that the work continues.
    start: Option<String>,
    /// Commits that the forge has, and whose history is therefore not the agent's.
    known: Vec<String>,
    /// The branches that the work may be pushed to, with their tips now.
    own: BTreeMap<String, String>,
}

async fn judge(bench: &Bench<'_>, footing: Option<Footing<'_>>) -> Result<Option<ChangeSet>> {
    let (store, record) = (&bench.source.store, Record::read(bench.dir)?);
    let start = footing.map(|footing| footing.start);
    let ground = match footing {
        Some(footing) => Ground::at(bench, footing),
        None => ground(bench, &record).await?,
    };
    let on_pull = bench.job.target.pull().is_some();
    if let Some(other) = record
        .branch
        .as_ref()
        .filter(|name| start.is_none() && on_pull && !ground.own.contains_key(*name))
    {
        return Err(Category::BranchMismatch.because(format!("The agent worked on {other}.")));
    }
    record.import(store, bench.dir).await?;
    if let Some(start) = start
        && !store.contains(&record.head, start).await?
    {
        return Err(invalid(format!(
            "The edits do not build on {start}, where the scripts now are. Start a new run."
        )));
    }
    let (head, commits) = history::cleaned(store, &record.head, &ground.known, |_| false).await?;
    if commits.is_empty() {
        return Ok(None);
    }
    let earlier = replaced(bench, &ground, &record, &head, &commits).await?;
    let (mut change, net) = inspect(bench, &ground, head, &commits, &earlier).await?;

    let pushed = ground.own.values().any(|tip| *tip == change.head);
    let passed = commands::run_checks(bench, &ground, &change.head, &net, pushed).await?;
    if let Some((tree, last)) = passed.rewritten.zip(commits.last()) {
        let head = last.remade(store, &tree, &last.parents()).await?;
        let commits = history::commits(store, &head, &ground.known).await?;
        let net;
        (change, net) = inspect(bench, &ground, head, &commits, &earlier).await?;
        if net.is_empty() {
            return Err(Category::PreCommitBlocked.because("The checks undid the whole change."));
        }
    }
    if start.is_some() {
        // A script could follow one to a secret, or into .git.
        let net = history::net_change(store, &ground.base, &change.head).await?;
        if let Some(link) = net.iter().find(|touch| touch.new.is_link()) {
            return Err(invalid(format!("{} is a link, which no script is given.", link.name())));
        }
    }
    (change.checks, change.warnings) = (passed.checks, passed.warnings);
    for (name, tip) in &ground.own {
        let before = record
            .before
            .get(name)
            .or(ground.start.as_ref().filter(|_| bench.job.pins.branch.as_ref() == Some(name)));
        let theirs =
            history::commits(store, tip, &[ground.base.clone(), change.head.clone()]).await;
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

async fn ground<'a>(bench: &Bench<'a>, record: &Record) -> Result<Ground<'a>> {
    let (source, pins) = (bench.source, &bench.job.pins);
    let (Some(project), Some(base)) = (&bench.scope.code, &pins.base) else {
        return Err(invalid("The run recorded no repository or base commit."));
    };
    let target = &bench.job.target;
    let (base_branch, pattern, description) = match target.pull() {
        None => {
            let info = async { bench.forges.tracker(project)?.project(project).await };
            let default = info.await.map_err(unreachable_forge)?.default_branch;
            (default.unwrap_or("main".into()), branch_prefix(bench.job) + "*", String::new())
        }
        Some(item) => {
            let pull = async { bench.forges.code(project)?.pull(item).await };
            let pull =
                pull.await.map_err(|error| Category::BranchMismatch.because(error.to_string()))?;
            (pull.base_branch, pull.head_branch, pull.issue.body)
        }
    };
    let names = [&base_branch, &pattern].into_iter().chain(record.built_on.keys());
    let names: Vec<&str> = names.map(String::as_str).collect();
    let tips: BTreeSet<&String> = record.built_on.values().collect();
    if tips.len() > 1 || names[2..].iter().any(|name| name.contains(['*', ':'])) {
        return Err(invalid("The run recorded a branch that cannot exist."));
    }
    let remote = async {
        // A token that ended before our clock expected is replaced only when the API refuses it.
        bench.forges.tracker(project)?.labels(project).await.ok();
        bench.forges.code(project)?.git_remote(project).await
    };
    source.renew(remote.await.map_err(unreachable_forge)?).await;
    let fetched = source.fetch_branches(&names).await;
    let mut own = fetched.map_err(|error| Category::ApiError.because(error.to_string()))?;

    // A commit counts as known only if the branch that it was read from still holds it.
    let mut known = vec![(&base_branch, base)];
    known.extend(&record.built_on);
    for (branch, commit) in &known {
        if !holds(source, own.get(*branch), commit).await? {
            return Err(invalid(format!(
                "{branch} no longer holds {commit}, which the agent started from."
            )));
        }
    }
    let base = record.built_on.values().next().unwrap_or(base).clone();
    let mut known: Vec<String> = known.into_iter().map(|(_, commit)| commit.clone()).collect();
    own.retain(|name, _| {
        pattern.strip_suffix('*').map_or(*name == pattern, |prefix| name.starts_with(prefix))
    });
    let mut start = None;
    if let (Some(head), Some(branch)) = (&pins.head, &pins.branch) {
        // On a pull request the lease vouches for it: nothing is pushed unless the branch is exactly there.
        if target.pull().is_some() || holds(source, own.get(branch), head).await? {
            source.obtain(head).await.map_err(invalid)?;
            start = Some(head.clone());
        }
    }
    known.extend(start.clone());
    let (issue, rules) = (target.issue(), base.clone());
    Ok(Ground { issue, project, description, base_branch, base, rules, start, known, own })
}

async fn holds(source: &Source, tip: Option<&String>, commit: &str) -> Result<bool> {
    let (Some(tip), commit) = (tip, commit_id(commit).map_err(invalid)?) else { return Ok(false) };
    Ok(source.store.contains(tip, commit).await.unwrap_or(false))
}

/// Checks the ancestry, and gives the earlier commits of the branch that the agent rewrote.
async fn replaced(
    bench: &Bench<'_>,
    ground: &Ground<'_>,
    record: &Record,
    head: &str,
    commits: &[Commit],
) -> Result<Vec<Commit>> {
    let store = &bench.source.store;
    let on_base = store.contains(head, &ground.base).await?;
    let off_course =
        || invalid("The commits build neither on the recorded base nor on the branch's own head.");
    let Some(start) = &ground.start else {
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
    let earlier = history::commits(store, start, &[ground.base.clone(), head.to_owned()]).await?;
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
    bench: &Bench<'_>,
    ground: &Ground<'_>,
    head: String,
    commits: &[Commit],
    earlier: &[Commit],
) -> Result<(ChangeSet, Vec<Touch>)> {
    let store = &bench.source.store;
    let authored = Authored::new(commits, earlier);
    authored.scan(store, bench.masker).await?;
    authored.refuse_sign_offs()?;
    let messages: Vec<String> = authored.commits.iter().map(|commit| commit.message()).collect();
    for (commit, message) in authored.commits.iter().zip(&messages) {
        if !text::closing_references(message).iter().all(|closing| ground.may_close(closing)) {
            return Err(Category::ClosesOtherIssue
                .because(format!("The message of {} would close another issue.", commit.id)));
        }
    }

    // A merge can bring back a file's old content with no commit that touches it.
    let start = ground.start.as_ref().unwrap_or(&ground.base);
    let (before, net) = tokio::try_join!(
        history::net_change(store, &ground.base, start),
        history::net_change(store, &ground.base, &head)
    )?;
    let before: BTreeSet<_> = before.iter().map(Touch::outcome).collect();
    let changed = net.iter().filter(|touch| !before.contains(&touch.outcome()));
    let paths: BTreeSet<String> =
        authored.touches.iter().copied().chain(changed).map(Touch::name).collect();
    let (paths, forbidden): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| bench.def.grant.may_change(path));
    if !forbidden.is_empty() {
        return Err(Category::ProtectedPath.because(forbidden.join("\n")));
    }
    Ok((
        ChangeSet { base: ground.base.clone(), head, messages, paths, ..ChangeSet::default() },
        net,
    ))
}

impl<'a> Ground<'a> {
    fn at(bench: &Bench<'a>, Footing { start, rules }: Footing<'_>) -> Self {
        let target = &bench.job.target;
        Self {
            issue: target.issue(),
            project: bench.scope.code.as_ref().unwrap_or(target.project()),
            description: String::new(),
            base_branch: "base".into(),
            base: start.into(),
            rules: rules.into(),
            start: None,
            known: vec![start.into()],
            own: BTreeMap::new(),
        }
    }

    /// Only the target may be closed, or what the pull request closes already.
    fn may_close(&self, closing: &Closing) -> bool {
        let Self { issue, project, description, .. } = self;
        let agreed =
            |other: &Closing| (other.project, other.number) == (closing.project, closing.number);
        match closing.project {
            // `Fix UTF-8` names no issue.
            ClosingProject::Key(key) if issue.is_none_or(|issue| key != issue.project.path()) => {
                true
            }
            _ => {
                issue.is_some_and(|issue| closing.names(issue, project))
                    || text::closing_references(description).iter().any(agreed)
            }
        }
    }
}
