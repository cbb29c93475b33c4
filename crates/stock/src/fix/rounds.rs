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
    after_work(run, pull, bot_cap, 0).await
}

/// As `current`, for a run with so many commits of its own, which another `apply` may have pushed.
pub(super) async fn after_work(run: Run<'_>, pull: &Item, bot_cap: u64, own: usize) -> u64 {
    count(run, pull, own).await.unwrap_or(bot_cap + 1)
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
    // Read after the authors, so that it shows any push that they show.
    let pushed = own > 0 && run.job.pins.head != Some(run.code()?.1.pull(pull).await?.head_sha);
    let fixes = authors.iter().filter(is_fix).count();
    Ok(fixes.saturating_sub(if pushed { own } else { 0 }) as u64 + 1)
}

/// Our own identity, or one that the configuration lists.
pub(super) fn is_agent(run: Run<'_>, us: &Identity, user: &User) -> bool {
    us.user.same_as(user) || run.scope.bots.iter().any(|bot| bot.eq_ignore_ascii_case(&user.login))
}
