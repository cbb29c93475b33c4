//! Writing issues, comments and labels.

use std::collections::BTreeMap;

use async_trait::async_trait;
use harness_model::effect::{Board, CloseReason, Edit, Effect, FieldValue, Reaction, Relation};
use harness_model::tracker::{Comment, Label};
use harness_model::{ForgeKind, Item, Project};
use http::Method;
use serde_json::{Value, json};

use super::body::{self, Body};
use super::workflow::Wish;
use super::{Jira, lacks, reads, shapes};
use crate::common::{fit, found};
use crate::write::ForgeWrite;
use crate::{ForgeError, ForgeRead, Result};

/// Of a summary, and of a label.
const MAX_NAME: usize = 255;

#[async_trait]
impl ForgeWrite for Jira {
    async fn check(&self, item: Option<&Item>, effect: &Effect) -> Result<Option<String>> {
        let wish = match (effect, item) {
            (Effect::Close { transition: None, reason }, _) => return Err(unnamed(reason)),
            (Effect::Close { transition, reason }, _) => {
                Wish { name: transition.as_deref(), closing: Some(reason) }
            }
            (Effect::Transition { name }, _) => Wish { name: Some(name), closing: None },
            (Effect::AddLabels { labels }, _) => {
                let unfit = |it: &&String| it.contains(char::is_whitespace) || it.len() > MAX_NAME;
                let refuse =
                    |label| Err(lacks(&format!("label with a space, or this long: {label:?}")));
                return labels.iter().find(unfit).map_or(Ok(None), refuse);
            }
            (Effect::SetMilestone { title }, Some(item)) => {
                let route = format!("project/{}/versions", item.project);
                let versions: Vec<shapes::Named> = self.api().await?.get(&route, &[]).await?;
                if versions.iter().all(|version| version.name != *title) {
                    return Err(ForgeError::NotFound(format!(
                        "{} has no version {title:?}",
                        item.project
                    )));
                }
                return Ok(Some("on Jira, the milestone is added as a fix version".to_owned()));
            }
            (Effect::LinkIssues { to, relation }, Some(item)) => {
                return link_request(item, *relation, to).map(|_| None);
            }
            (Effect::Assign { users }, _) if users.len() > 1 => {
                return Err(lacks("second assignee"));
            }
            (Effect::React { .. }, _) => return Err(lacks("API for reactions")),
            (Effect::DefineLabel { .. }, _) => return Err(lacks("labels to define")),
            (Effect::SetFields { .. }, _) => return Err(lacks("project fields")),
            (Effect::SetStatus(_) | Effect::StartWorkflow(_), _) => return Err(lacks("code")),
            _ => return Ok(None),
        };
        if let Some(item) = item {
            self.api().await?.resolve(item, wish).await?;
        }
        Ok(None)
    }

    fn body_limit(&self) -> usize {
        body::LIMIT
    }

    async fn create_comment(&self, item: &Item, body: &str) -> Result<Comment> {
        let (api, route) = (self.api().await?, format!("issue/{item}/comment"));
        let created = api.create(&route, &Body::new(body, api.deployment).comment()?).await?;
        // The reply has no properties.
        Ok(Comment { body: body.to_owned(), ..self.comment(api, item, &created)? })
    }

    async fn update_comment(&self, item: &Item, id: u64, body: &str) -> Result<()> {
        let (api, route) = (self.api().await?, format!("issue/{item}/comment/{id}"));
        api.change(Method::PUT, &route, &Body::new(body, api.deployment).comment()?).await
    }

    async fn delete_comment(&self, item: &Item, id: u64) -> Result<()> {
        let (api, route) = (self.api().await?, format!("issue/{item}/comment/{id}"));
        found(api.change(Method::DELETE, &route, &Value::Null).await).map(drop)
    }

    async fn react(&self, _: &Item, _: Option<u64>, _: Reaction, _: bool) -> Result<()> {
        Err(lacks("API for reactions"))
    }

    /// A label exists as soon as an issue has it.
    async fn create_label(&self, _: &Project, _: &Label) -> Result<()> {
        Ok(())
    }

    async fn update_label(&self, _: &Project, _: &Label) -> Result<()> {
        Err(lacks("labels to define"))
    }

    async fn add_labels(&self, item: &Item, labels: &[String]) -> Result<()> {
        self.update(item, "labels", labels.iter().map(|it| json!({"add": it})).collect()).await
    }

    async fn remove_labels(&self, item: &Item, labels: &[String]) -> Result<()> {
        // Jira tells spellings apart, and an issue may have several.
        let mut present = self.issue(item).await?.labels;
        present.retain(|label| harness_model::labels::contains(labels, label));
        self.update(item, "labels", present.iter().map(|it| json!({"remove": it})).collect()).await
    }

    async fn create_issue(
        &self,
        project: &Project,
        title: &str,
        body: &str,
        labels: &[String],
    ) -> Result<Item> {
        let api = self.api().await?;
        let body = Body::new(body, api.deployment);
        let mut fields = json!({
            "project": {"key": project.path()},
            "issuetype": {"name": self.issue_type},
            "summary": fit(title, MAX_NAME),
        });
        // Jira refuses a field that is not on the screen, even an empty one.
        if !body.shown.is_null() {
            fields["description"] = body.shown.clone();
        }
        if !labels.is_empty() {
            fields["labels"] = json!(labels);
        }
        let request = json!({"fields": fields, "properties": body.issue_properties()});
        reads::item(&api.create::<shapes::Key>("issue", &request).await?.key)
    }

    async fn edit(&self, item: &Item, edit: &Edit) -> Result<()> {
        let (api, mut fields) = (self.api().await?, json!({}));
        if let Some(title) = &edit.title {
            fields["summary"] = fit(title, MAX_NAME).into();
        }
        if let Some(body) = &edit.body {
            fields["description"] = Body::new(body, api.deployment).shown;
        }
        api.change(Method::PUT, &format!("issue/{item}"), &json!({"fields": fields})).await
    }

    async fn close(&self, item: &Item, reason: &CloseReason, name: Option<&str>) -> Result<()> {
        self.api().await?.take(item, Wish { name, closing: Some(reason) }).await
    }

    async fn reopen(&self, item: &Item) -> Result<()> {
        self.api().await?.take(item, Wish { name: None, closing: None }).await
    }

    async fn transition(&self, item: &Item, name: &str) -> Result<()> {
        self.api().await?.take(item, Wish { name: Some(name), closing: None }).await
    }

    /// Jira stores an equal link once.
    async fn link(&self, item: &Item, relation: Relation, to: &Item) -> Result<()> {
        let request = link_request(item, relation, to)?;
        self.api().await?.ask::<Value>("issueLink", &request).await.map(drop)
    }

    async fn assign(&self, item: &Item, users: &[String], on: bool) -> Result<()> {
        let is_named = |login: &str| users.iter().any(|user| user.eq_ignore_ascii_case(login));
        if !on && !self.issue(item).await?.assignees.iter().any(|user| is_named(&user.login)) {
            return Ok(());
        }
        let api = self.api().await?;
        let request = json!({(if api.is_cloud() { "accountId" } else { "name" }): users.first().filter(|_| on)});
        api.change(Method::PUT, &format!("issue/{item}/assignee"), &request).await
    }

    /// The issue's other fix versions stay.
    async fn set_milestone(&self, item: &Item, title: Option<&str>) -> Result<()> {
        let change = match title {
            Some(name) => Some(json!({"add": {"name": name}})),
            None => self.issue(item).await?.milestone.map(|name| json!({"remove": {"name": name}})),
        };
        self.update(item, "fixVersions", change.into_iter().collect()).await
    }

    async fn set_fields(
        &self,
        _: &Item,
        _: &Board,
        _: &BTreeMap<String, FieldValue>,
    ) -> Result<()> {
        Err(lacks("project fields"))
    }

    async fn load_ledger(&self, project: &Project) -> Result<Option<(String, String)>> {
        self.api().await?.load_ledger(project).await
    }

    async fn store_ledger(
        &self,
        project: &Project,
        text: &str,
        over: Option<&str>,
    ) -> Result<bool> {
        self.api().await?.store_ledger(project, text, over).await
    }
}

impl Jira {
    /// Adds to or removes from a list. Setting the field would undo what others did meanwhile.
    async fn update(&self, item: &Item, field: &str, changes: Vec<Value>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let request = json!({"update": {field: changes}});
        self.api().await?.change(Method::PUT, &format!("issue/{item}"), &request).await
    }
}

fn unnamed(reason: &CloseReason) -> ForgeError {
    let variable = match reason {
        CloseReason::Duplicate(_) => "JIRA_DUPLICATE_TRANSITION",
        CloseReason::NotPlanned => "JIRA_NOT_PLANNED_TRANSITION",
        CloseReason::Completed => "JIRA_SPLIT_TRANSITION",
    };
    ForgeError::Unsupported(format!(
        "Jira closes an issue by a workflow transition, and none is named; for triage, set \
         {variable}, and for a custom agent `settings.close_transition`"
    ))
}

/// In a request, the inward issue is the one that blocks.
fn link_request(item: &Item, relation: Relation, to: &Item) -> Result<Value> {
    let (kind, inward, outward) = match relation {
        _ if to.project.forge() != ForgeKind::Jira => return Err(lacks("links to other trackers")),
        Relation::ParentOf => return Err(lacks("link that makes any issue a parent")),
        Relation::RelatesTo => ("Relates", item, to),
        Relation::Blocks => ("Blocks", item, to),
        Relation::BlockedBy => ("Blocks", to, item),
    };
    let key = |item: &Item| json!({"key": item.to_string()});
    Ok(json!({"type": {"name": kind}, "inwardIssue": key(inward), "outwardIssue": key(outward)}))
}
