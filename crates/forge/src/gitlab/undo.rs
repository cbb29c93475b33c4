//! Who changed a setting, and setting it back.

use async_trait::async_trait;
use gitlab::api::common::path_escaped;
use gitlab::api::projects::merge_requests::{MergeRequest, MergeRequests};
use harness_model::tracker::{Comment, User};
use harness_model::{Item, Project};
use http::Method;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::api::{below_item, below_project};
use super::issue_writes::{awards, emoji};
use super::{GitLab, shapes};
use crate::common::found;
use crate::rest::Call;
use crate::undo::{Branch, Change, ForgeUndo, Setting, unrecorded};
use crate::write::{CodeWrite, ForgeWrite};
use crate::{ForgeRead, Result};

#[async_trait]
impl ForgeUndo for GitLab {
    async fn changes(&self, item: &Item, setting: &Setting) -> Result<Vec<Change>> {
        let list = |route| self.api.list::<Value>(below_item(Method::GET, item, route));
        let change = match setting {
            // REST has no earlier text of a description.
            Setting::Description | Setting::Status | Setting::Assignee => return Err(unrecorded()),
            Setting::Milestone(_) => {
                let mut events = list("resource_milestone_events").await?;
                events.sort_by_key(|it| it["id"].as_u64());
                return Ok(Change::succession(events.iter().filter_map(|it| {
                    let title = it["milestone"]["title"].as_str().unwrap_or_default().to_owned();
                    Some((
                        user(&it["user"]),
                        time(&it["created_at"])?,
                        title,
                        it["action"] == "add",
                    ))
                })));
            }
            Setting::Reviewer(login) => {
                let asked = self.raw_item(item).await?.reviewers.unwrap_or_default();
                match asked.iter().find(|it| it.username.eq_ignore_ascii_case(login)) {
                    Some(it) => Some(
                        self.noted(item, "requested review from", &[format!("@{}", it.username)])
                            .await?,
                    ),
                    None => None,
                }
            }
            Setting::Reaction(reaction, comment) => {
                let us = self.identity().await?.user;
                let all =
                    found(self.api.list::<Value>(awards(Method::GET, item, *comment, "")).await)?;
                let ours =
                    |it: &&Value| it["name"] == emoji(*reaction) && us.same_as(&user(&it["user"]));
                all.iter()
                    .flatten()
                    .find(ours)
                    .map(|it| Change::added(us.clone(), time(&it["created_at"])))
            }
            Setting::Resolved(id) => {
                let discussions = list("discussions").await?;
                let first = discussions.iter().find(|it| it["id"] == *id).map(|it| &it["notes"][0]);
                let resolved = first.filter(|it| it["resolved"] == true);
                resolved.map(|it| Change::added(user(&it["resolved_by"]), time(&it["resolved_at"])))
            }
            Setting::Link(_, to) if self.link_id(item, to).await?.is_none() => None,
            Setting::Link(_, to) => {
                // GitLab leaves out of a reference what the two projects share.
                let (here, there) = (item.project.path(), to.project.path());
                let beside = there.rsplit_once('/').filter(|(group, _)| {
                    here.rsplit_once('/').is_some_and(|(ours, _)| ours.eq_ignore_ascii_case(group))
                });
                let short = match item.project.same_as(&to.project) {
                    true => "",
                    false => beside.map_or(there, |(_, name)| name),
                };
                let names = [short, there].map(|project| format!("{project}#{}", to.number));
                Some(self.noted(item, "marked this issue as", &names).await?)
            }
            Setting::AutoMerge => {
                let call = on_project!(item.project, MergeRequest, merge_request(item.number));
                let request: Value = self.api.json(call).await?;
                let armed =
                    request["merge_when_pipeline_succeeds"] == true && request["state"] == "opened";
                armed.then(|| Change::added(user(&request["merge_user"]), None))
            }
        };
        Ok(change.into_iter().collect())
    }

    async fn restore(&self, item: &Item, setting: &Setting, earlier: Option<&str>) -> Result<()> {
        match setting {
            Setting::Description | Setting::Status | Setting::Assignee => Err(unrecorded()),
            Setting::Milestone(_) => self.set_milestone(item, earlier).await,
            Setting::Reviewer(login) => {
                let logins = std::slice::from_ref(login);
                self.appoint(item, "reviewer", |request| request.reviewers, logins, false).await
            }
            Setting::Reaction(reaction, comment) => {
                self.react(item, *comment, *reaction, false).await
            }
            Setting::Resolved(id) => self.resolve_thread(item, id, false).await,
            Setting::Link(_, to) => {
                let Some(id) = self.link_id(item, to).await? else { return Ok(()) };
                let call = below_item(Method::DELETE, item, format!("links/{id}"));
                found(self.api.change(call).await).map(drop)
            }
            Setting::AutoMerge => {
                let route = "cancel_merge_when_pipeline_succeeds";
                self.api.change(below_item(Method::POST, item, route)).await
            }
        }
    }

    async fn branch(&self, project: &Project, name: &str) -> Result<Option<Branch>> {
        let branch: Option<Value> = found(self.api.json(branch(Method::GET, project, name)).await)?;
        let Some(tip) = branch.as_ref().and_then(|it| it["commit"]["id"].as_str()) else {
            return Ok(None);
        };
        let onto = on_project!(project, MergeRequests, target_branch(name)).with("state", "opened");
        let onto: Vec<Value> = self.api.list(onto).await?;
        Ok(Some(Branch { tip: tip.to_owned(), is_base: !onto.is_empty() }))
    }

    async fn delete_branch(&self, project: &Project, name: &str) -> Result<()> {
        found(self.api.change(branch(Method::DELETE, project, name)).await).map(drop)
    }
}

impl GitLab {
    /// By the newest system note that begins with `opening` and has one of `names` as a word.
    async fn noted(&self, item: &Item, opening: &str, names: &[String]) -> Result<Change> {
        let notes = self.notes(item).await?.into_iter().filter(|note| note.system);
        let is_name = |word: &str| names.iter().any(|name| name.eq_ignore_ascii_case(word));
        let tells = |it: &Comment| {
            // The same note may go on to those who were removed.
            let body = it.body.split(" removed ").next().unwrap_or_default();
            body.starts_with(opening) && body.split([' ', ',']).any(is_name)
        };
        let note =
            notes.map(|note| self.comment(item, note)).rfind(tells).ok_or_else(unrecorded)?;
        Ok(Change::added(note.author, Some(note.created_at)))
    }

    async fn link_id(&self, item: &Item, to: &Item) -> Result<Option<u64>> {
        let links: Vec<Value> = self.api.json(below_item(Method::GET, item, "links")).await?;
        let name = format!("{}#{}", to.project.path(), to.number);
        let is_it = |it: &&Value| {
            it["references"]["full"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(&name))
        };
        Ok(links.iter().find(is_it).and_then(|link| link["issue_link_id"].as_u64()))
    }
}

fn branch(method: Method, project: &Project, name: &str) -> Call {
    below_project(method, project, format!("repository/branches/{}", path_escaped(name)))
}

fn user(user: &Value) -> User {
    shapes::user(Deserialize::deserialize(user).ok())
}

fn time(time: &Value) -> Option<Timestamp> {
    Deserialize::deserialize(time).ok()
}
