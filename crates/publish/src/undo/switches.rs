//! Labels, assignees, state and title: what carries no marker, and is known from an item's history.

use std::collections::BTreeSet;

use harness_model::tracker::{Happened, HistoryEntry, State};
use harness_model::{Item, labels};
use jiff::{SignedDuration, Timestamp};

use super::{Action, Evidence, Finding};
use crate::steps::{Intent, Switch};

/// How far a forge's clock may be behind ours, and how long a write may take, retries included.
const SKEW: SignedDuration = SignedDuration::from_mins(1);
const SLOWEST_WRITE: SignedDuration = SignedDuration::from_mins(10);
/// An event this close to another run's comment may be that run's.
pub(super) const SAME_RUN: SignedDuration = SignedDuration::from_secs(10);
pub(super) const NOT_SHOWN: &str = "the forge does not show that this run did it";

impl Evidence<'_> {
    pub(super) fn switches(&self, on_item: &Item) -> impl Iterator<Item = Finding> {
        let mut switches: Vec<(&Switch, Vec<(Timestamp, bool)>)> = Vec::new();
        for (at, intent) in &self.undo.intents {
            let Intent::Switch { item, switch, on } = intent else { continue };
            match switches.iter_mut().find(|(other, _)| *other == switch) {
                _ if item != on_item => {}
                Some((_, intents)) => intents.push((*at, *on)),
                None => switches.push((switch, vec![(*at, *on)])),
            }
        }
        switches.into_iter().rev().filter_map(|(switch, intents)| self.switch(switch, &intents))
    }

    /// `None` if it is as the run found it.
    fn switch(&self, switch: &Switch, intents: &[(Timestamp, bool)]) -> Option<Finding> {
        let events = self.history.iter().filter_map(|it| Some((it, flips(&it.what, switch)?)));
        let events: Vec<(&HistoryEntry, bool)> = events.collect();
        let mut ours = BTreeSet::new();
        for &(at, on) in intents {
            let fitting = events.iter().enumerate().filter(|(index, (event, way))| {
                *way == on && !ours.contains(index) && event.actor.same_as(&self.us.user)
            });
            ours.extend(nearest(fitting.map(|(index, (event, _))| (index, event.at)), at));
        }
        // Only what nothing has followed is taken back.
        let unfollowed = (0..events.len()).rev().take_while(|index| ours.contains(index)).last();
        let first = unfollowed.or(ours.first().copied()).map(|index| events[index]);
        let was_on = !first.map_or(intents.first()?.1, |(_, on)| on);

        let (issue, item) = (&self.issue, &self.issue.item);
        let (is_on, kind, summary, action) = match switch {
            Switch::Label(name) => {
                let (kind, summary) = match was_on {
                    true => ("add_labels", format!("put {name} back on {item}")),
                    false => ("remove_labels", format!("remove {name} from {item}")),
                };
                (issue.has_label(name), kind, summary, Action::Label(name.clone(), was_on))
            }
            Switch::Assignee(login) => {
                let is_on = issue.assignees.iter().any(|it| it.login.eq_ignore_ascii_case(login));
                let summary = format!("unassign {login} from {item}");
                (is_on, "unassign", summary, Action::Unassign(login.clone()))
            }
            Switch::Closed => {
                (issue.state != State::Open, "reopen", format!("reopen {item}"), Action::Reopen)
            }
            Switch::Renamed => {
                let Happened::Renamed(title) = &first?.0.what else { return None };
                let summary = format!("give {item} its title back: {title}");
                (issue.title != *title, "rename", summary, Action::Rename(title.clone()))
            }
        };
        // A run never reopens or unassigns, so a note that says so is forged.
        if is_on == was_on || (was_on && !matches!(switch, Switch::Label(_))) {
            return None;
        }
        let action = match (first, events.last()) {
            (Some(_), Some((last, _))) if unfollowed.is_none() => {
                Err(format!("{} has changed it since", last.actor.login))
            }
            (Some((event, _)), _) if !self.may_be_another_runs(event.at) => Ok(action),
            _ => Err(NOT_SHOWN.to_owned()),
        };
        Some(self.finding(kind, summary, action))
    }

    pub(super) fn may_be_another_runs(&self, event: Timestamp) -> bool {
        let marked =
            self.comments.iter().filter(|it| self.us.marker(&it.author, &it.body).is_some());
        let near = |at: Timestamp| at.duration_since(event).abs() <= SAME_RUN;
        !self.bears_the_runs_mark()
            && marked
                .into_iter()
                .any(|comment| near(comment.created_at) || near(comment.updated_at))
    }
}

/// Which way an event sets a switch, if it concerns it.
fn flips(what: &Happened, switch: &Switch) -> Option<bool> {
    match (what, switch) {
        (Happened::Labeled(name), Switch::Label(ours)) => labels::same(name, ours).then_some(true),
        (Happened::Unlabeled(name), Switch::Label(ours)) => {
            labels::same(name, ours).then_some(false)
        }
        (Happened::Assigned(login), Switch::Assignee(ours)) => {
            login.eq_ignore_ascii_case(ours).then_some(true)
        }
        (Happened::Closed | Happened::Merged, Switch::Closed)
        | (Happened::Renamed(_), Switch::Renamed) => Some(true),
        (Happened::Reopened, Switch::Closed) => Some(false),
        _ => None,
    }
}

/// Of the events that could be the write that was intended at a time, the nearest.
pub(super) fn nearest<T>(
    events: impl IntoIterator<Item = (T, Timestamp)>,
    intent: Timestamp,
) -> Option<T> {
    let fits =
        |(_, at): &(T, Timestamp)| (-SKEW..=SLOWEST_WRITE).contains(&at.duration_since(intent));
    events.into_iter().filter(fits).min_by_key(|(_, at)| apart(*at, intent)).map(|(event, _)| event)
}

/// Some forges keep only whole seconds.
fn apart(event: Timestamp, intent: Timestamp) -> SignedDuration {
    match event.subsec_nanosecond() {
        0 => SignedDuration::from_secs(event.as_second() - intent.as_second()).abs(),
        _ => event.duration_since(intent).abs(),
    }
}
