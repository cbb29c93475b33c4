//! Counting the rounds of fixing that a pull request has had.
//!
//! The count is kept in the markers of our own comments, where no rebase or author name reaches.

use harness_model::Item;
use harness_model::marker::{Marker, Namespace};
use harness_model::tracker::{Identity, User};

use crate::{Error, Run};

pub(super) const FACT: &str = "fix-round";

/// The number of this run's round. When that cannot be told, the rounds of `bot_cap` are used up.
pub(super) async fn current(run: Run<'_>, pull: &Item, bot_cap: u64) -> u64 {
    count(run, pull, 0).await.unwrap_or(bot_cap + 1)
}

/// As `current`, for a run with so many commits of its own, which another `apply` may have pushed.
/// This number is recorded for good, so an outage is left for a later `apply` and not guessed past.
pub(super) async fn after_work(
    run: Run<'_>,
    pull: &Item,
    bot_cap: u64,
    own: usize,
) -> Result<u64, Error> {
    match count(run, pull, own).await {
        Err(Error::Forge(error)) if error.may_pass() => Err(error.into()),
        counted => Ok(counted.unwrap_or(bot_cap + 1)),
    }
}

async fn count(run: Run<'_>, pull: &Item, own: usize) -> Result<u64, Error> {
    let tracker = run.tracker()?;
    let (comments, us) =
        futures_util::future::try_join(tracker.comments(pull), tracker.identity()).await?;
    let mut last = None;
    for comment in comments.iter().filter(|comment| is_agent(run, &us, &comment.author)) {
        let Some((marker, _)) = Marker::split(&comment.body) else { continue };
        let Some(round) = marker.facts.get(FACT).and_then(|round| round.parse::<u64>().ok()) else {
            continue;
        };
        if marker.stamp.is_some_and(|stamp| stamp.run == run.job.run) {
            return Ok(round);
        }
        last = last.max(Some(round));
    }
    if let Some(last) = last {
        return Ok(last.saturating_add(1));
    }
    // With no comment to go by, each of the agent's commits stands for a round.
    let authors = run.code()?.1.commit_authors(pull).await?;
    let is_fix = |author: &&String| Namespace::ALL.iter().any(|ns| **author == format!("{ns}-fix"));
    let fixes = authors.iter().filter(is_fix).count();
    let pushed = own > 0 && fixes > 0 && has_moved(run, pull).await?;
    Ok(fixes.saturating_sub(if pushed { own } else { 0 }) as u64 + 1)
}

/// Asks by branch, because the pull request itself may be remembered from before the authors were
/// read, and so from before a push that they show.
async fn has_moved(run: Run<'_>, pull: &Item) -> Result<bool, Error> {
    let code = run.code()?.1;
    let now = code.pull_from(&pull.project, &code.pull(pull).await?.head_branch).await?;
    Ok(now.map(|now| now.head_sha) != run.job.pins.head)
}

/// Our own identity, or one that the configuration lists.
pub(super) fn is_agent(run: Run<'_>, us: &Identity, user: &User) -> bool {
    us.user.same_as(user) || run.scope.lists_bot(user)
}
