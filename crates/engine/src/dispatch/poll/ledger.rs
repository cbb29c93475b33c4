//! What polls of a project remember. It is kept on the forge and changed only over the revision
//! that was read, so of two overlapping polls one takes each event.
//!
//! It holds ids alone and authorises nothing: each job reads and routes its event again.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use harness_model::tracker::Issue;
use harness_model::{Env, Error, Item, ItemKind, Project};
use harness_publish::Publisher;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const FIRST_LOOK_BACK: SignedDuration = SignedDuration::from_hours(1);
/// Allows for clocks that differ, and for GitLab, which redates an item at most once a minute.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
/// How long an item that cannot be read holds the watermark back.
const PATIENCE: SignedDuration = SignedDuration::from_hours(24);
const LEASE_VARIABLE: &str = "HARNESS_POLL_LEASE_SECONDS";
const MAX_OFFERS: u32 = 3;
/// What is left over waits for the next poll.
const MAX_RUNS: usize = 100;
const STORE_ATTEMPTS: u64 = 10;

/// One run that an event calls for, in a form that is safe in a shell and in YAML.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Ticket {
    agent: String,
    kind: ItemKind,
    number: u64,
    pub(super) event: String,
    pub run: String,
}

impl Ticket {
    pub(super) fn new(agent: &str, item: &Item, event: &str, run: &str) -> Self {
        let (agent, event, run) = (agent.replace(|c| !is_plain(c), "_"), event.into(), run.into());
        Self { agent, kind: item.kind, number: item.number, event, run }
    }

    pub(super) fn item(&self, project: &Project) -> Item {
        Item { project: project.clone(), kind: self.kind, number: self.number }
    }

    /// Runs of one group take turns.
    pub fn group(&self) -> String {
        let kind = if self.kind == ItemKind::Pull { "pull" } else { "issue" };
        format!("{}.{kind}.{}", self.agent, self.number)
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_".contains(c)
}

impl FromStr for Ticket {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let plain = |word: &str| word.chars().all(is_plain).then(|| word.to_owned());
            let words: Vec<_> = text.split('.').map(plain).collect::<Option<_>>()?;
            let [agent, kind, number, event, run] = words.try_into().ok()?;
            let kind = serde_json::from_value(kind.into()).ok()?;
            Some(Self { agent, kind, number: number.parse().ok()?, event, run })
        };
        read().ok_or("it is not a ticket that a poll wrote")
    }
}

impl TryFrom<String> for Ticket {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Ticket> for String {
    fn from(ticket: Ticket) -> Self {
        format!("{}.{}.{}", ticket.group(), ticket.event, ticket.run)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Claim {
    ticket: Ticket,
    offers: u32,
    due: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Ledger {
    version: u32,
    /// Every event before this has been dealt with.
    pub since: Timestamp,
    /// When the polls that are failing to read some item began to.
    held_since: Option<Timestamp>,
    /// The later events that have been, and their times.
    seen: BTreeMap<String, Timestamp>,
    /// The runs that have not yet ended, oldest first.
    claims: Vec<Claim>,
}

/// A ledger, and the revision of it that the forge had.
pub(super) struct Stored {
    pub ledger: Ledger,
    revision: Option<String>,
}

impl Stored {
    pub(super) async fn load(publisher: &Publisher, project: &Project) -> Result<Self, Error> {
        let Some((text, revision)) = publisher.load_ledger(project).await? else {
            let (since, seen) = (Timestamp::now() - FIRST_LOOK_BACK, BTreeMap::new());
            let ledger = Ledger { version: VERSION, since, held_since: None, seen, claims: vec![] };
            return Ok(Self { ledger, revision: None });
        };
        let ledger = serde_json::from_str::<Ledger>(&text).ok().filter(|it| it.version == VERSION);
        let ledger = ledger.ok_or_else(|| {
            Error::Usage(format!(
                "the poll ledger of {project} is not of version {VERSION}; upgrade harness, or \
                 remove the ledger (on GitLab, the branch harness-poll) to start afresh"
            ))
        })?;
        Ok(Self { ledger, revision: Some(revision) })
    }

    /// Makes a change, and makes it again to whatever a rival has stored meanwhile.
    pub(super) async fn amend<T>(
        mut self,
        publisher: &Publisher,
        project: &Project,
        change: impl Fn(&mut Ledger) -> T,
    ) -> Result<T, Error> {
        for attempt in 1..=STORE_ATTEMPTS {
            let mut ledger = self.ledger.clone();
            let outcome = change(&mut ledger);
            if ledger == self.ledger && self.revision.is_some() {
                return Ok(outcome);
            }
            let text = serde_json::to_string(&ledger).map_err(Error::failed)?;
            if publisher.store_ledger(project, &text, self.revision.as_deref()).await? {
                return Ok(outcome);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..50 * attempt * attempt)))
                .await;
            self = Self::load(publisher, project).await?;
        }
        Err(Error::failed(format!("the poll ledger of {project} keeps changing; poll again")))
    }
}

/// How long a run's job has to report back before the run is offered again.
pub(super) fn lease(env: &Env) -> Result<Duration, Error> {
    let text = env.get(LEASE_VARIABLE).unwrap_or("3600");
    let seconds = text.parse::<std::num::NonZeroU32>().map_err(|_| {
        Error::Usage(format!("{LEASE_VARIABLE} is {text:?}; give a whole number of seconds"))
    })?;
    Ok(Duration::from_secs(seconds.get().into()))
}

fn version_key(issue: &Issue) -> String {
    crate::route::digest(&[&issue.item.to_string(), &issue.updated_at.to_string()])
}

/// A key for the item as it is, once nothing more can happen to it without changing its date.
pub(super) fn settled(issue: &Issue, now: Timestamp) -> Option<String> {
    (issue.updated_at < now - OVERLAP).then(|| version_key(issue))
}

impl Ledger {
    pub(super) fn has_read(&self, issue: &Issue) -> bool {
        self.seen.contains_key(&version_key(issue))
    }

    pub(super) fn is_new(&self, event: &str, at: Timestamp) -> bool {
        at >= self.since && !self.seen.contains_key(event)
    }

    pub(super) fn is_claimed(&self, run: &str) -> bool {
        self.claims.iter().any(|claim| claim.ticket.run == run)
    }

    pub(super) fn take(&mut self, event: &str, at: Timestamp, tickets: &[Ticket]) {
        if !self.is_new(event, at) {
            return;
        }
        self.seen.insert(event.to_owned(), at);
        for ticket in tickets {
            if !self.is_claimed(&ticket.run) {
                self.claims.push(Claim {
                    ticket: ticket.clone(),
                    offers: 0,
                    due: Timestamp::UNIX_EPOCH,
                });
            }
        }
    }

    /// Moves on, for a poll that began at `started`, unless there was something it could not read.
    pub(super) fn advance(&mut self, started: Timestamp, whole: bool) {
        if !whole && started.duration_since(*self.held_since.get_or_insert(started)) < PATIENCE {
            return;
        }
        (self.since, self.held_since) = (self.since.max(started - OVERLAP), None);
        self.seen.retain(|_, at| *at >= self.since);
    }

    /// The runs to start now, and those that are given up.
    pub(super) fn offer(&mut self, now: Timestamp, lease: Duration) -> (Vec<Ticket>, Vec<Ticket>) {
        let spent = self.claims.extract_if(.., |it| it.due <= now && it.offers >= MAX_OFFERS);
        let spent = spent.map(|claim| claim.ticket).collect();
        let due = self.claims.iter_mut().filter(|claim| claim.due <= now).take(MAX_RUNS);
        let offered = due.map(|claim| {
            (claim.offers, claim.due) = (claim.offers + 1, now + lease);
            claim.ticket.clone()
        });
        (offered.collect(), spent)
    }

    pub(super) fn renew(&mut self, tickets: &[Ticket], due: Timestamp) {
        let held = self.claims.iter_mut().filter(|claim| tickets.contains(&claim.ticket));
        held.for_each(|claim| claim.due = due);
    }

    pub(super) fn settle(&mut self, run: &str) {
        self.claims.retain(|claim| claim.ticket.run != run);
    }
}
