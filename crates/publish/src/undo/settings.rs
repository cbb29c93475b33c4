//! What carries no marker and is not in an item's usual history, such as a reaction or a milestone.
//! Each forge is asked who changed it, and an earlier value comes from the forge alone.

use harness_forge::undo::{Change, Setting};
use harness_forge::{ForgeError, Result};
use harness_model::Item;
use jiff::Timestamp;

use super::switches::{NOT_SHOWN, nearest};
use super::{Action, Evidence, Finding};
use crate::steps::Intent;

impl Evidence<'_> {
    pub(super) async fn settings(&self, on_item: &Item) -> Result<Vec<Finding>> {
        let mut settings: Vec<(&Setting, Vec<Timestamp>)> = Vec::new();
        for (at, intent) in &self.undo.intents {
            let Intent::Set { item, setting } = intent else { continue };
            match settings.iter_mut().find(|(other, _)| *other == setting) {
                _ if item != on_item => {}
                Some((_, times)) => times.push(*at),
                None => settings.push((setting, vec![*at])),
            }
        }
        let (item, mut findings) = (&self.issue.item, Vec::new());
        for (setting, times) in settings.into_iter().rev() {
            let action = match self.undo.forges.client(&item.project)?.changes(item, setting).await
            {
                Err(ForgeError::Unsupported(why)) => Some(Err(why)),
                changes => self.setting(setting, &changes?, &times),
            };
            let (kind, summary) = reverse(setting, item);
            findings.extend(action.map(|action| self.finding(kind, summary, action)));
        }
        Ok(findings)
    }

    /// `None` if it is as the run found it.
    fn setting(
        &self,
        setting: &Setting,
        changes: &[Change],
        intents: &[Timestamp],
    ) -> Option<Result<Action, String>> {
        let (now, is_ours) = (changes.last()?, |it: &Change| it.actor.same_as(&self.us.user));
        let mut runs = Vec::new();
        for &intent in intents {
            // With no time, only a marker shows that the run was here.
            let time = |it: &Change| it.at.or(self.bears_the_runs_mark().then_some(intent));
            let ours =
                changes.iter().enumerate().filter(|(at, it)| is_ours(it) && !runs.contains(at));
            let dated = ours.filter_map(|(index, it)| Some((index, time(it)?)));
            runs.extend(nearest(dated, intent));
        }
        let Some((&first, &last)) = runs.iter().min().zip(runs.iter().max()) else {
            return Some(Err(NOT_SHOWN.to_owned()));
        };
        let Change { before, at, .. } = &changes[first];
        let later = changes[first..].iter().rfind(|it| !is_ours(it));
        // A later run that has been undone leaves our value in place.
        let later = later.or((now.after != changes[last].after).then_some(now));
        Some(match later {
            _ if now.after == *before => return None,
            Some(later) => Err(format!("{} has changed it since", later.actor.login)),
            None if at.is_some_and(|at| self.may_be_another_runs(at)) => Err(NOT_SHOWN.to_owned()),
            None if *setting == Setting::Description && before.is_none() => {
                Err("the forge no longer has the earlier text".to_owned())
            }
            None => Ok(Action::Restore(setting.clone(), before.clone())),
        })
    }
}

fn reverse(setting: &Setting, item: &Item) -> (&'static str, String) {
    let restore = |kind, what| (kind, format!("restore the {what} of {item}"));
    match setting {
        Setting::Description => restore("restore_description", "description"),
        Setting::Milestone(_) => restore("restore_milestone", "milestone"),
        Setting::Status => restore("transition", "status"),
        Setting::Assignee => restore("restore_assignee", "assignee"),
        Setting::Reviewer(login) => {
            ("remove_reviewer", format!("stop asking {login} to review {item}"))
        }
        Setting::Reaction(..) => ("remove_reaction", format!("remove our reaction on {item}")),
        Setting::Resolved(id) => ("reopen_thread", format!("reopen the thread {id} of {item}")),
        Setting::Link(_, to) => ("unlink", format!("unlink {item} from {to}")),
        Setting::AutoMerge => ("cancel_auto_merge", format!("turn off auto-merge of {item}")),
    }
}
