//! What the agent's commits hold: their size, secrets, and what their messages would do.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use harness_model::failure::{Category, Failure};
use harness_model::mask::Masker;

use super::history::{Commit, Touch};
use super::{Result, invalid};
use crate::Repo;

pub(super) const FILE_BYTES: u64 = 50 << 20;
pub(super) const TOTAL_BYTES: u64 = 256 << 20;

/// The agent's part in a chain of commits. After a rebase, that leaves out what it only replayed.
pub(super) struct Authored<'a> {
    pub(super) commits: Vec<&'a Commit>,
    pub(super) touches: Vec<&'a Touch>,
}

impl<'a> Authored<'a> {
    /// `earlier` are the commits that the branch had and `commits` replace.
    pub(super) fn new(commits: &'a [Commit], earlier: &[Commit]) -> Self {
        let replays: BTreeSet<_> = earlier.iter().map(Commit::identity).collect();
        let outcomes: BTreeSet<_> =
            earlier.iter().flat_map(|c| &c.touches).map(Touch::outcome).collect();
        let mut authored = Self { commits: Vec::new(), touches: Vec::new() };
        for commit in commits {
            let replayed = replays.contains(&commit.identity());
            authored.commits.extend((!replayed).then_some(commit));
            let own = |touch: &&Touch| !replayed || !outcomes.contains(&touch.outcome());
            authored.touches.extend(commit.touches.iter().filter(own));
        }
        authored
    }

    /// Our own trailers pass if they are to be `rewritten`.
    pub(super) fn refuse_sign_offs(&self, rewritten: bool) -> Result<()> {
        let signed = |commit: &&&Commit| {
            let message = if rewritten { commit.own_words() } else { commit.message() };
            message.lines().any(|line| line.starts_with("Signed-off-by:"))
        };
        match self.commits.iter().find(signed) {
            Some(commit) => Err(Category::SignedOffBy
                .because(format!("Commit {} has a Signed-off-by line.", commit.id))),
            None => Ok(()),
        }
    }

    /// Refuses commits that are over the size limits, or that add a secret anywhere: in a file that a
    /// later commit deletes, a binary file, a file's name or a message.
    pub(super) async fn scan(&self, store: &Repo, masker: &Masker) -> Result<()> {
        let found = |kind, place: String| Err(secret(&format!("{kind} in {place}")));
        for commit in &self.commits {
            if let Some(kind) = masker.find(&commit.raw) {
                return found(kind, format!("the message of {}", commit.id));
            }
        }
        let mut added = self.touches.iter().filter(|touch| !touch.old.has_content());
        if let Some(kind) = added.find_map(|touch| masker.find(&touch.path)) {
            return found(kind, "a file's name".to_owned());
        }
        let news = self.touches.iter().filter(|touch| touch.new.has_content());
        let news: BTreeMap<&str, &Touch> =
            news.map(|touch| (touch.new.id.as_str(), *touch)).collect();
        let ids: Vec<&str> = news.keys().copied().collect();
        if let Some(place) = over_limit(store, &ids).await? {
            let (name, file, total) =
                (news[ids[place]].name(), FILE_BYTES >> 20, TOTAL_BYTES >> 20);
            return Err(invalid(format!(
                "{name} passes the limit of {file} MiB a file and {total} MiB in all."
            )));
        }
        let contents = store.read(&ids).await?;
        let mut suspects = news
            .values()
            .zip(&contents)
            .filter(|(_, content)| masker.find(content).is_some())
            .peekable();
        if suspects.peek().is_none() {
            return Ok(());
        }
        // What the files held before the first commit is on the forge already, however they moved.
        let mut seen = BTreeSet::new();
        let firsts =
            self.touches.iter().filter(|touch| seen.insert(&touch.path) && touch.old.has_content());
        let mut before: Vec<&str> = firsts.map(|touch| touch.old.id.as_str()).collect();
        before.truncate(over_limit(store, &before).await?.unwrap_or(usize::MAX));
        let before = store.read(&before).await?;
        let published: HashSet<&[u8]> = before.iter().flat_map(|content| lines(content)).collect();
        for (touch, content) in suspects {
            if let Some(kind) = masker.find(&added_lines(content, &published)) {
                return found(kind, touch.name());
            }
        }
        Ok(())
    }
}

pub(super) fn secret(finding: &str) -> Failure {
    Category::SecretScan.because(format!("The scan found {finding}."))
}

/// The place of the first object that passes a size limit.
async fn over_limit(store: &Repo, ids: &[&str]) -> Result<Option<usize>> {
    let mut total = 0;
    let sizes =
        store.look_up(ids).await?.into_iter().map(|found| found.map_or(0, |(_, size)| size));
    Ok(sizes.enumerate().find_map(|(place, size)| {
        total += size;
        (size > FILE_BYTES || total > TOTAL_BYTES).then_some(place)
    }))
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii)
}

/// The lines that are new, and the armour around them, so that a replaced key is still a key.
fn added_lines(content: &[u8], published: &HashSet<&[u8]>) -> Vec<u8> {
    let all: Vec<&[u8]> = lines(content).collect();
    let is_new = |place: usize| all.get(place).is_some_and(|line| !published.contains(line));
    let begins = |line: &[u8]| line.windows(10).any(|window| window == b"-----BEGIN");
    let (mut added, mut armoured) = (Vec::new(), false);
    for (place, line) in all.iter().enumerate() {
        // Keys of one kind share their first line or two.
        armoured |= begins(line) && (1..=3).any(|step| is_new(place + step));
        if armoured || is_new(place) {
            added.extend(line.iter().chain(b"\n"));
        }
        armoured &= !line.windows(8).any(|window| window == b"-----END");
    }
    added
}
