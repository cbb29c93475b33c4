//! Who changed a setting, and setting it back.

use async_trait::async_trait;
use harness_model::Item;
use harness_model::effect::Relation;
use http::Method;
use serde_json::{Value, json};

use super::history::Edit;
use super::{Jira, shapes};
use crate::common::found;
use crate::undo::{Change, ForgeUndo, Setting, unrecorded};
use crate::write::ForgeWrite;
use crate::{ForgeError, ForgeRead, Result};

#[async_trait]
impl ForgeUndo for Jira {
    async fn changes(&self, item: &Item, setting: &Setting) -> Result<Vec<Change>> {
        // Cloud's changelog has a description as wiki markup, which loses some of it.
        let (has_texts, link) = match setting {
            Setting::Link(relation, to) => (false, self.link_id(item, *relation, to).await?),
            _ => (!self.api().await?.is_cloud(), None),
        };
        let values = |edit: Edit| {
            let Edit { field, from, to, from_string, to_string } = edit;
            match (setting, &*field) {
                (Setting::Description, "description") => Some((
                    Some(from_string.unwrap_or_default()),
                    Some(to_string.unwrap_or_default()),
                )),
                (Setting::Status, "status") | (Setting::Assignee, "assignee") => Some((from, to)),
                (Setting::Milestone(title), "Fix Version") => {
                    let named = |it: Option<String>| it.filter(|it| it == title);
                    Some((named(from_string), named(to_string))).filter(|(from, to)| from != to)
                }
                (Setting::Link(_, other), "Link") if link.is_some() => {
                    (to == Some(other.to_string())).then_some((None, to))
                }
                _ => None,
            }
        };
        if *setting == Setting::Description && !has_texts {
            return Err(unrecorded());
        }
        let mut changes = Vec::new();
        for entry in self.entries(item).await? {
            let (actor, at) = (shapes::user(entry.author), Some(entry.created));
            let change = |(before, after)| Change { actor: actor.clone(), at, before, after };
            changes.extend(entry.items.into_iter().filter_map(values).map(change));
        }
        Ok(changes)
    }

    async fn restore(&self, item: &Item, setting: &Setting, earlier: Option<&str>) -> Result<()> {
        let api = self.api().await?;
        let edit = async |edit| api.change(Method::PUT, &format!("issue/{item}"), &edit).await;
        match (setting, earlier) {
            (Setting::Description, _) => {
                edit(json!({"fields": {"description": earlier.filter(|it| !it.is_empty())}})).await
            }
            (Setting::Milestone(name), None) => {
                edit(json!({"update": {"fixVersions": [{"remove": {"name": name}}]}})).await
            }
            (Setting::Assignee, Some(login)) => self.assign(item, &[login.to_owned()], true).await,
            (Setting::Assignee, None) => {
                let now = self.issue(item).await?.assignees.into_iter().map(|it| it.login);
                self.assign(item, &now.collect::<Vec<_>>(), false).await
            }
            (Setting::Status, Some(status)) => {
                let offered: Value = api.get(&format!("issue/{item}/transitions"), &[]).await?;
                let mut offered = offered["transitions"].as_array().into_iter().flatten();
                let back =
                    offered.find(|it| it["to"]["id"] == status).and_then(|it| it["name"].as_str());
                let none = || ForgeError::Unsupported("no transition leads back".to_owned());
                self.transition(item, back.ok_or_else(none)?).await
            }
            (Setting::Link(relation, to), _) => {
                let Some(id) = self.link_id(item, *relation, to).await? else { return Ok(()) };
                found(api.change(Method::DELETE, &format!("issueLink/{id}"), &Value::Null).await)
                    .map(drop)
            }
            _ => Err(unrecorded()),
        }
    }
}

impl Jira {
    async fn link_id(&self, item: &Item, relation: Relation, to: &Item) -> Result<Option<u64>> {
        let (kind, end) = match relation {
            Relation::Blocks => ("Blocks", "outwardIssue"),
            Relation::BlockedBy => ("Blocks", "inwardIssue"),
            Relation::RelatesTo | Relation::ParentOf => ("Relates", "outwardIssue"),
        };
        let issue: Value =
            self.api().await?.get(&format!("issue/{item}"), &[("fields", "issuelinks")]).await?;
        let mut links = issue["fields"]["issuelinks"].as_array().into_iter().flatten();
        let link = links.find(|it| it["type"]["name"] == kind && it[end]["key"] == to.to_string());
        Ok(link.and_then(|it| it["id"].as_str()?.parse().ok()))
    }
}
