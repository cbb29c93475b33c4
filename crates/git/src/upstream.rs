//! Fetching from the forge into the store, and how much history that brings.
//!
//! Of a large repository only the latest commits are fetched at first. Whatever compares two
//! commits calls [`Upstream::connect`] beforehand, since a cut history would give a wrong answer.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use harness_forge::{FetchRemote, Remote};
use tokio::sync::{Mutex, MutexGuard};

use crate::command::Result;
use crate::repo::Repo;

/// How many of the latest commits a working copy starts with.
pub(crate) const COMMITS: usize = 1_000;
/// Git counts generations, not commits. Where merges are common, these hold well over a thousand.
const FIRST_DEPTH: usize = 32;
/// Git brings tags along only for a ref that it stores.
const ANCHOR: &str = "refs/anchor/tip";

/// What a fetch is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetch {
    /// The default branch, into an empty store. It is on every run's path.
    First,
    /// Branches that may have forked long ago.
    Diverged,
    /// What a few refs add to the store.
    Some,
}

/// How far back a fetch goes.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// To what the store has.
    Missing,
    Generations(usize),
    /// Past where the store's history is cut.
    Whole,
}

pub(crate) struct Upstream {
    pub(crate) store: Repo,
    /// Locked for the length of a fetch, since two would trip over each other.
    remote: Mutex<FetchRemote>,
    /// How many generations of a branch are fetched. Zero is all.
    depth: AtomicUsize,
    /// Those of a whole history have been fetched, so the forge need not list them again.
    has_tags: AtomicBool,
}

impl Upstream {
    pub(crate) fn new(store: Repo, remote: FetchRemote) -> Self {
        Self {
            store,
            remote: Mutex::new(remote),
            depth: AtomicUsize::new(0),
            has_tags: false.into(),
        }
    }

    /// No fetch runs while this is held, so the store's history stays as it is.
    pub(crate) async fn remote(&self) -> MutexGuard<'_, FetchRemote> {
        self.remote.lock().await
    }

    pub(crate) fn fetch_only_the_latest(&self) {
        self.depth.store(FIRST_DEPTH, Ordering::Relaxed);
    }

    /// Whether the store lacks history that we chose not to fetch.
    pub(crate) fn is_cut(&self) -> bool {
        self.depth.load(Ordering::Relaxed) > 0 && self.store.is_shallow()
    }

    pub(crate) async fn fetch(&self, kind: Fetch, specs: &[String]) -> Result<()> {
        let remote = self.remote().await;
        let extent = match self.depth.load(Ordering::Relaxed) {
            0 if self.store.is_shallow() => Extent::Whole,
            0 => Extent::Missing,
            depth if kind == Fetch::First || kind == Fetch::Diverged && self.store.is_shallow() => {
                Extent::Generations(depth)
            }
            _ => Extent::Missing,
        };
        let is_whole =
            kind == Fetch::Diverged && extent == Extent::Missing && !self.store.is_shallow();
        self.run(&*remote, kind, extent, specs).await?;
        self.has_tags.fetch_or(is_whole, Ordering::Relaxed);
        Ok(())
    }

    /// Fetches the last commit alone of each branch whose tip the store lacks. A branch's history
    /// costs the forge as much as the default branch's did, and few runs look at it.
    pub(crate) async fn bring_tips(&self) -> Result<()> {
        let (store, remote) = (&self.store, self.remote().await);
        let listing = store.run(&["ls-remote", "--heads"]).remote(&*remote).text().await?;
        let tips = Vec::from_iter(listing.lines().filter_map(|line| line.split('\t').next()));
        let found = tips.iter().zip(store.look_up(&tips).await?);
        let absent = found.filter(|(_, found)| found.is_none()).map(|(tip, _)| (*tip).to_owned());
        let absent = Vec::from_iter(absent);
        if absent.is_empty() {
            return Ok(());
        }
        self.run(&*remote, Fetch::Diverged, Extent::Generations(1), &absent).await
    }

    /// Fetches the latest commits of `tip`, which the forge has. With `needs_tag`, also the tags on
    /// them, and the history reaches a tag if there is any.
    pub(crate) async fn bring_latest(&self, tip: &str, needs_tag: bool) -> Result<()> {
        if !self.is_cut() {
            return Ok(());
        }
        let (store, remote) = (&self.store, self.remote().await);
        let count = async |option: Option<&str>| {
            let count = store.run(&["rev-list", "--count", tip]).args(option).text().await?;
            Result::<usize>::Ok(count.parse().unwrap_or(1))
        };
        let (commits, spec) = (count(None).await?, [format!("+{tip}:{ANCHOR}")]);
        if commits < COMMITS {
            // Guessed from how many commits a generation has held so far. `--deepen` would do
            // the same to every other branch.
            let depth = count(Some("--first-parent")).await? * COMMITS / commits + 1;
            self.run(&*remote, Fetch::Some, Extent::Generations(depth), &spec).await?;
            self.depth.fetch_max(depth, Ordering::Relaxed);
        }
        if needs_tag {
            self.run(&*remote, Fetch::Some, Extent::Missing, &spec).await?;
        }
        let nearest = store.run(&["describe", "--tags", "--abbrev=0", tip]);
        if !needs_tag || !store.is_shallow() || nearest.bytes().await.is_ok() {
            return Ok(());
        }
        let tags = store.run(&["ls-remote", "--tags"]).remote(&*remote).bytes().await?;
        drop(remote);
        if tags.is_empty() { Ok(()) } else { self.bring_all().await.map(drop) }
    }

    /// Makes sure of the commits at which each of `tips` parts from `base`.
    pub(crate) async fn connect(&self, base: &str, tips: &[&str]) -> Result<()> {
        if !self.is_cut() {
            return Ok(());
        }
        // Where the history is cut, a commit shows no parent.
        let ends = async || {
            let list = self.store.run(&["rev-list", "--max-parents=0"]).args(tips);
            let ends = list.args(["--not", base]).text().await.ok()?;
            Some(Vec::from_iter(ends.lines().map(str::to_owned)))
        };
        let mut loose = ends().await;
        // Most branches forked lately.
        if let Some(some) = loose.as_ref().filter(|ends| !ends.is_empty())
            && self.fetch(Fetch::Diverged, some).await.is_ok()
        {
            loose = ends().await;
        }
        match loose {
            Some(ends) if ends.is_empty() => Ok(()),
            _ => self.bring_all().await.map(drop),
        }
    }

    /// Fetches the older history. False if the store had it already.
    pub(crate) async fn bring_all(&self) -> Result<bool> {
        let remote = self.remote().await;
        if !self.store.is_shallow() {
            return Ok(false);
        }
        self.run(&*remote, Fetch::Some, Extent::Whole, &[format!("+HEAD:{ANCHOR}")]).await?;
        self.depth.store(0, Ordering::Relaxed);
        Ok(true)
    }

    async fn run(
        &self,
        remote: &dyn Remote,
        kind: Fetch,
        extent: Extent,
        specs: &[String],
    ) -> Result<()> {
        let call = self.store.run(&["fetch", "--quiet", "--prune"]);
        // Most runs have no use for tags, and with a depth git would fetch that much below each.
        let has_depth = matches!(extent, Extent::Generations(_));
        let has_tags = kind == Fetch::Some && self.has_tags.load(Ordering::Relaxed);
        call.args((kind == Fetch::First || has_depth || has_tags).then_some("--no-tags"))
            .args(["--no-recurse-submodules", "--no-auto-maintenance", "--no-write-fetch-head"])
            .args(match extent {
                Extent::Missing => None,
                Extent::Generations(count) => Some(format!("--depth={count}")),
                Extent::Whole => Some("--unshallow".to_owned()),
            })
            // The first protocol takes one round trip fewer.
            .setting("protocol.version", if kind == Fetch::First { "0" } else { "2" })
            .setting("fetch.unpackLimit", "1")
            .remote(remote)
            .args(specs)
            .bytes()
            .await
            .map(drop)
    }
}
