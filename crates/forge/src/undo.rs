//! What each forge tells and does so that a run can be taken back.

use async_trait::async_trait;
use harness_model::effect::{Reaction, Relation};
use harness_model::tracker::User;
use harness_model::{Item, Project};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{ForgeError, Result};

/// What carries no marker and is not in an item's usual history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Description,
    Milestone(String),
    /// On a tracker that has a workflow.
    Status,
    /// On a tracker that takes only one.
    Assignee,
    Reviewer(String),
    /// To one of the item's comments, or to the item.
    Reaction(Reaction, Option<u64>),
    Resolved(String),
    Link(Relation, Item),
    AutoMerge,
}

pub struct Change {
    pub actor: User,
    /// `None` where the forge does not say.
    pub at: Option<Timestamp>,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Change {
    /// Of something that is either there or not, and is there now.
    pub(crate) fn added(actor: User, at: Option<Timestamp>) -> Self {
        Self { actor, at, before: None, after: Some(String::new()) }
    }

    /// From events that set or clear a milestone. A forge may record a replacement as both.
    pub(crate) fn succession(
        events: impl IntoIterator<Item = (User, Timestamp, String, bool)>,
    ) -> Vec<Self> {
        let mut changes: Vec<Self> = Vec::new();
        for (actor, at, title, set) in events {
            let cleared_for_it = |it: &mut Self| {
                let just_now = it.at.is_some_and(|it| at.duration_since(it) <= ONE_REQUEST);
                set && it.after.is_none() && it.actor == actor && just_now
            };
            let before = match changes.pop_if(cleared_for_it) {
                Some(cleared) => cleared.before,
                None => changes.last().and_then(|it| it.after.clone()),
            };
            if set {
                changes.push(Self { actor, at: Some(at), before, after: Some(title) });
            } else if before.is_none_or(|current| current == title) {
                changes.push(Self { actor, at: Some(at), before: Some(title), after: None });
            }
        }
        changes
    }
}

const ONE_REQUEST: SignedDuration = SignedDuration::from_secs(1);

pub struct Branch {
    pub tip: String,
    /// An open pull request asks to be merged into it.
    pub is_base: bool,
}

/// The reads and writes that only `undo` needs.
#[async_trait]
pub trait ForgeUndo: Send + Sync {
    /// Oldest first. Something that is either there or not has at most the change that added it.
    async fn changes(&self, item: &Item, setting: &Setting) -> Result<Vec<Change>>;
    /// `earlier` is the `before` of one of its changes.
    async fn restore(&self, item: &Item, setting: &Setting, earlier: Option<&str>) -> Result<()>;
    async fn branch(&self, _: &Project, _name: &str) -> Result<Option<Branch>> {
        Err(unrecorded())
    }
    async fn delete_branch(&self, _: &Project, _name: &str) -> Result<()> {
        Err(unrecorded())
    }
}

pub(crate) fn unrecorded() -> ForgeError {
    ForgeError::Unsupported("this forge does not show enough of it, so change it by hand".into())
}
