//! What has happened to an issue, from its changelog.

use harness_model::Item;
use harness_model::tracker::{Happened, HistoryEntry};
use jiff::Timestamp;
use serde::Deserialize;

use super::{Jira, shapes};
use crate::Result;

#[derive(Deserialize)]
struct Expanded {
    changelog: Changelog,
}

#[derive(Deserialize)]
struct Changelog {
    histories: Vec<Entry>,
}

#[derive(Deserialize)]
pub(super) struct Entry {
    pub author: Option<shapes::User>,
    pub created: Timestamp,
    pub items: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edit {
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub from_string: Option<String>,
    pub to_string: Option<String>,
}

impl Jira {
    /// Oldest first.
    pub(super) async fn entries(&self, item: &Item) -> Result<Vec<Entry>> {
        let api = self.api().await?;
        let mut entries: Vec<Entry> = if api.is_cloud() {
            api.list(&format!("issue/{item}/changelog"), &[]).await?
        } else {
            let query = [("expand", "changelog"), ("fields", "summary")];
            api.get::<Expanded>(&format!("issue/{item}"), &query).await?.changelog.histories
        };
        entries.sort_by_key(|entry| entry.created);
        Ok(entries)
    }

    pub(super) async fn changelog(&self, item: &Item) -> Result<Vec<HistoryEntry>> {
        let mut history = Vec::new();
        for Entry { author, created: at, items } in self.entries(item).await? {
            let actor = shapes::user(author);
            for change in items {
                let entry = |what| HistoryEntry { actor: actor.clone(), at, what };
                history.extend(self.meaning(change).await?.into_iter().map(entry));
            }
        }
        Ok(history)
    }

    async fn meaning(&self, change: Edit) -> Result<Vec<Happened>> {
        let before = change.from_string.unwrap_or_default();
        let after = change.to_string.unwrap_or_default();
        Ok(match &*change.field {
            "summary" => vec![Happened::Renamed(before)],
            "description" => vec![Happened::BodyEdited],
            "assignee" => change.to.into_iter().map(Happened::Assigned).collect(),
            "labels" => {
                let gone = only_in(&before, &after).map(Happened::Unlabeled);
                gone.chain(only_in(&after, &before).map(Happened::Labeled)).collect()
            }
            "status" => match (self.is_done(change.from).await?, self.is_done(change.to).await?) {
                (false, true) => vec![Happened::Closed],
                (true, false) => vec![Happened::Reopened],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        })
    }

    async fn is_done(&self, status: Option<String>) -> Result<bool> {
        let read = || async {
            let all: Vec<shapes::Status> = self.api().await?.get("status", &[]).await?;
            Result::<_>::Ok(
                all.into_iter().filter(shapes::Status::is_done).map(|it| it.id).collect(),
            )
        };
        let done = self.done.get_or_try_init(read).await?;
        Ok(status.is_some_and(|id| done.contains(&id)))
    }
}

fn only_in(these: &str, those: &str) -> impl Iterator<Item = String> {
    let absent = move |label: &&str| !those.split_whitespace().any(|other| other == *label);
    these.split_whitespace().filter(absent).map(str::to_owned)
}
