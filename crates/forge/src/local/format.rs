//! What the local forge's files hold. Nearly every key is optional, and an unknown one is an error.

use std::collections::BTreeMap;

use harness_model::effect::{FieldValue, Reaction, Relation};
use harness_model::pull::{CheckState, Verdict};
use harness_model::tracker::{Permission, State, Visibility};
use jiff::Timestamp;
use serde::de::{Error, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

pub(super) const VERSION: u64 = 1;

/// One of a set of words, in any letter case.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) struct Word<T>(pub(super) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?.trim().to_lowercase();
        T::deserialize(word.into_deserializer()).map(Self)
    }
}

/// A moment. With no offset it is in UTC, and with no time of day it is midnight.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) struct Time(pub(super) Timestamp);

impl Time {
    pub(super) fn now() -> Self {
        Self(Timestamp::now())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let in_utc = |time| jiff::tz::Offset::UTC.to_timestamp(time);
        let time = text.parse().or_else(|_| text.parse().and_then(in_utc));
        time.map(Self).map_err(|_| Error::custom("expected a time such as 2026-01-31T09:30:00Z"))
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a record whose keys may all be absent, and are written only when they say something.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(super) struct $name {
            $($(#[$note])* #[serde(skip_serializing_if = "is_default")] pub(super) $field: $type,)*
        }
    };
}

record! {
    ForgeFile {
        version: Option<u64>,
        bot: Option<String>,
    }
}

record! {
    ProjectFile {
        visibility: Option<Word<Visibility>>,
        members: BTreeMap<String, Word<Permission>>,
        require_signed_commits: bool,
    }
}

record! {
    LabelEntry {
        color: Option<String>,
        description: Option<String>,
    }
}

record! {
    /// `labels.yaml`.
    LabelsFile {
        labels: BTreeMap<String, Option<LabelEntry>>,
    }
}

record! {
    /// The front matter of an issue or a pull request.
    ItemFront {
        /// Read in place of a heading, and written as one.
        title: Option<String>,
        author: Option<String>,
        created: Option<Time>,
        state: Option<Word<State>>,
        /// Why it was closed.
        reason: Option<String>,
        labels: Vec<String>,
        assignees: Vec<String>,
        milestone: Option<String>,
        head: Option<String>,
        base: Option<String>,
        /// Keeps the diff of a pull request that has been merged.
        base_sha: Option<String>,
        draft: bool,
        fork: bool,
        reviewers: Vec<String>,
        links: Vec<Link>,
        reactions: Vec<Given>,
        history: Vec<Event>,
    }
}

record! {
    /// The front matter of a comment, a review (`verdict`), the start of a thread (`path`) or a
    /// reply (`thread`).
    PostFront {
        author: Option<String>,
        created: Option<Time>,
        updated: Option<Time>,
        verdict: Option<Word<Verdict>>,
        commit: Option<String>,
        /// The message that a review was dismissed with.
        dismissed: Option<String>,
        outdated: bool,
        /// The review that a thread came with. Until that exists, the thread does not.
        review: Option<u64>,
        path: Option<String>,
        line: Option<u64>,
        /// The line is numbered as in the old file.
        removed: bool,
        resolved: bool,
        thread: Option<u64>,
        reactions: Vec<Given>,
    }
}

record! {
    BoardFile {
        fields: Vec<String>,
        /// By `owner/name#number`.
        cards: BTreeMap<String, Option<BTreeMap<String, FieldValue>>>,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Link {
    pub(super) relation: Word<Relation>,
    pub(super) to: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Given {
    pub(super) by: String,
    pub(super) reaction: Word<Reaction>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Event {
    pub(super) event: Word<EventKind>,
    /// The label, the assignee or the earlier title.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) what: String,
    pub(super) by: String,
    pub(super) at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum EventKind {
    Labeled,
    Unlabeled,
    Assigned,
    Closed,
    Reopened,
    Merged,
    Renamed,
    Edited,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckEntry {
    pub(super) name: String,
    pub(super) state: Word<CheckState>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) summary: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) job: Option<u64>,
}
