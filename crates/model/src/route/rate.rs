//! How often one person may start agents.
//!
//! The forge is the only memory, so this counts what it shows: the items that the actor opened,
//! their commands on any item, or their replies, labels and edits on this one.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::facts::Facts;
use crate::event::{Command, Event, Transition};
use crate::labels;
use crate::marker::Marker;
use crate::tracker::{Comment, Happened, Issue, Query, User};

#[derive(Debug, Clone, Copy)]
pub struct Rate {
    pub runs: usize,
    pub minutes: u16,
    /// Stands in for the time of an event that has none.
    pub now: Timestamp,
}

/// The list beyond the item that an event is counted in. It is not among the [`Facts`], so that an
/// event which is refused anyway does not cost the request.
#[derive(Debug, Clone)]
pub enum Lookup {
    Items(Query),
    CommentsSince(Timestamp),
}

/// The answer to a [`Lookup`].
#[derive(Debug, Clone, Default)]
pub struct Activity {
    pub items: Vec<Issue>,
    pub comments: Vec<Comment>,
}

impl Rate {
    pub fn lookup(&self, event: &Event) -> Option<Lookup> {
        let subject = event.subject.as_ref().filter(|_| event.chain.is_none())?;
        match &event.transition {
            Transition::Opened if !event.actor.bot => Some(Lookup::Items(Query {
                author: Some(event.actor.login.clone()),
                updated_since: Some(self.since(event)),
                ..Query::newest(subject.item.kind, self.runs.saturating_add(1))
            })),
            Transition::Commented(remark) if is_command(&remark.body) => {
                Some(Lookup::CommentsSince(self.since(event)))
            }
            _ => None,
        }
    }

    pub fn check(&self, facts: &Facts, activity: &Activity) -> Result<(), String> {
        if facts.event.chain.is_some() || self.count(facts, activity) <= self.runs {
            return Ok(());
        }
        Err(format!(
            "{} is over the rate limit of {} in {} minutes",
            facts.event.actor.login, self.runs, self.minutes
        ))
    }

    fn since(&self, event: &Event) -> Timestamp {
        event.at.unwrap_or(self.now) - SignedDuration::from_mins(self.minutes.into())
    }

    fn count(&self, facts: &Facts, activity: &Activity) -> usize {
        let (event, since) = (&facts.event, self.since(&facts.event));
        let counts = |who: &User, at: Timestamp| who.same_as(&event.actor) && at > since;
        match &event.transition {
            Transition::Opened => {
                activity.items.iter().filter(|it| counts(&it.author, it.created_at)).count()
            }
            Transition::Commented(remark) => {
                let alike = |body: &str| {
                    Marker::split(body).is_none() && is_command(body) == is_command(&remark.body)
                };
                let typed = (facts.comments.iter().chain(&activity.comments))
                    // What came later does not count against it, however long it waited in a queue.
                    .filter(|it| remark.inline || it.id <= remark.id)
                    .filter(|it| alike(&it.body) && counts(&it.author, it.created_at));
                typed.map(|it| it.id).collect::<BTreeSet<_>>().len()
            }
            transition => {
                let alike = facts.history.iter().filter(|entry| match (&entry.what, transition) {
                    (Happened::Labeled(added), Transition::Labeled(label)) => {
                        labels::same(added, label)
                    }
                    (Happened::BodyEdited | Happened::Renamed(_), Transition::Edited) => true,
                    _ => false,
                });
                alike.filter(|entry| counts(&entry.actor, entry.at)).count()
            }
        }
    }
}

fn is_command(body: &str) -> bool {
    Command::parse(body).is_some()
}
