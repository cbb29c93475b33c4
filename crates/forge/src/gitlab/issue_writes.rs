//! Writing issues, notes and labels.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures_util::future::{try_join, try_join_all};
use gitlab::api::projects::issues::links::{CreateIssueLink, IssueLinkType};
use gitlab::api::projects::issues::notes::{CreateIssueNote, EditIssueNote};
use gitlab::api::projects::issues::{CreateIssue, EditIssue};
use gitlab::api::projects::labels::{CreateLabel, EditLabel};
use gitlab::api::projects::merge_requests::EditMergeRequest;
use gitlab::api::projects::merge_requests::notes::{CreateMergeRequestNote, EditMergeRequestNote};
use harness_model::effect::{Board, CloseReason, Edit, Effect, FieldValue, Reaction, Relation};
use harness_model::pull::{MergeMethod, Verdict};
use harness_model::tracker::{Comment, Label};
use harness_model::{ForgeKind, Item, ItemKind, Project};
use http::Method;
use serde::Deserialize;

use super::api::{below_item, below_project};
use super::issue_reads::no_fields;
use super::notes::{BODY_LIMIT, inert};
use super::{GitLab, shapes};
use crate::common::{fit, found};
use crate::rest::Call;
use crate::write::ForgeWrite;
use crate::{ForgeError, ForgeRead, Result};

pub(super) const MAX_TITLE: usize = 255;
const GREY: &str = "ededed";

#[async_trait]
impl ForgeWrite for GitLab {
    async fn check(&self, item: Option<&Item>, effect: &Effect) -> Result<Option<String>> {
        let sentence = match (effect, item) {
            (Effect::Transition { .. }, _) => return Err(no_transitions()),
            (Effect::SetFields { .. }, _) => return Err(no_fields()),
            (Effect::AddLabels { labels } | Effect::CreateIssue { labels, .. }, _) => {
                return label_list(labels).map(|_| None);
            }
            (Effect::SetMilestone { title }, Some(item)) => {
                return self.milestone(&item.project, title).await.map(|_| None);
            }
            (Effect::LinkIssues { to, relation }, _) => {
                item.into_iter().chain([to]).try_for_each(linkable)?;
                (*relation == Relation::ParentOf).then_some(
                    "GitLab's API gives issues no parents, so the two are linked as related",
                )
            }
            (Effect::Close { reason, .. }, _) if *reason != CloseReason::Completed => {
                Some("GitLab records no reason for closing")
            }
            (Effect::Review(review), _) if review.verdict == Verdict::RequestChanges => {
                Some("on GitLab a request for changes is a note, which does not block merging")
            }
            (
                Effect::AutoMerge {
                    method: Some(MergeMethod::Merge | MergeMethod::Rebase), ..
                },
                _,
            ) => Some("GitLab merges by the project's own method"),
            (Effect::StartWorkflow(_), _) => {
                Some("GitLab starts the branch's pipeline, with HARNESS_WORKFLOW set to the name")
            }
            _ => None,
        };
        Ok(sentence.map(str::to_owned))
    }

    fn body_limit(&self) -> usize {
        BODY_LIMIT
    }

    async fn create_comment(&self, item: &Item, body: &str) -> Result<Comment> {
        let call = on_item!(item, CreateIssueNote | CreateMergeRequestNote, body(inert(body)));
        Ok(self.comment(item, self.api.json(call.once()).await?))
    }

    async fn update_comment(&self, item: &Item, id: u64, body: &str) -> Result<()> {
        let call =
            on_item!(item, EditIssueNote | EditMergeRequestNote, note(id), body(inert(body)));
        self.api.change(call).await
    }

    async fn delete_comment(&self, item: &Item, id: u64) -> Result<()> {
        let call = below_item(Method::DELETE, item, format!("notes/{id}"));
        found(self.api.change(call).await).map(drop)
    }

    async fn react(
        &self,
        item: &Item,
        comment: Option<u64>,
        reaction: Reaction,
        on: bool,
    ) -> Result<()> {
        #[derive(Deserialize)]
        struct Award {
            id: u64,
            name: String,
            user: Option<shapes::User>,
        }

        let awards = |method, id: &str| awards(method, item, comment, id);
        if on {
            let call = awards(Method::POST, "").with("name", emoji(reaction));
            return self.api.ensure(call, &["already been taken"]).await;
        }
        let (us, all) =
            try_join(self.identity(), self.api.list::<Award>(awards(Method::GET, ""))).await?;
        for Award { id, name, user } in all {
            if name == emoji(reaction) && us.user.same_as(&shapes::user(user)) {
                found(self.api.change(awards(Method::DELETE, &format!("/{id}"))).await)?;
            }
        }
        Ok(())
    }

    async fn create_label(&self, project: &Project, label: &Label) -> Result<()> {
        let name = label_list(std::slice::from_ref(&label.name))?;
        let color = format!("#{}", label.color.as_deref().unwrap_or(GREY));
        let call = on_project!(project, CreateLabel, name(name), color(color));
        let call = call.with_each("description", label.description.as_ref());
        self.api.ensure(call, &["already exists", "already been taken"]).await
    }

    async fn update_label(&self, project: &Project, label: &Label) -> Result<()> {
        let call = on_project!(project, EditLabel, label(&*label.name), new_name(&*label.name))
            .with_each("color", label.color.as_ref().map(|color| format!("#{color}")))
            .with_each("description", label.description.as_ref());
        self.api.change(call).await
    }

    async fn add_labels(&self, item: &Item, labels: &[String]) -> Result<()> {
        self.relabel(item, "add_labels", labels).await
    }

    async fn remove_labels(&self, item: &Item, labels: &[String]) -> Result<()> {
        self.relabel(item, "remove_labels", labels).await
    }

    async fn create_issue(
        &self,
        project: &Project,
        title: &str,
        body: &str,
        labels: &[String],
    ) -> Result<Item> {
        let call = on_project!(
            project,
            CreateIssue,
            title(fit(title, MAX_TITLE)),
            description(inert(body))
        );
        let call = call.with("labels", label_list(labels)?).once();
        Ok(project.issue(self.api.json::<shapes::Issue>(call).await?.iid))
    }

    async fn edit(&self, item: &Item, edit: &Edit) -> Result<()> {
        let mut title = edit.title.clone();
        if let Some(title) = title.as_mut().filter(|_| item.kind == ItemKind::Pull)
            && self.raw_item(item).await?.draft
        {
            title.insert_str(0, shapes::DRAFT);
        }
        let call = editing(item)?
            .with_each("title", title.map(|title| fit(&title, MAX_TITLE)))
            .with_each("description", edit.body.as_deref().map(inert));
        self.api.change(call).await
    }

    async fn close(&self, item: &Item, _: &CloseReason, _: Option<&str>) -> Result<()> {
        self.api.change(editing(item)?.with("state_event", "close")).await
    }

    async fn reopen(&self, item: &Item) -> Result<()> {
        self.api.change(editing(item)?.with("state_event", "reopen")).await
    }

    async fn transition(&self, _: &Item, _: &str) -> Result<()> {
        Err(no_transitions())
    }

    async fn link(&self, item: &Item, relation: Relation, to: &Item) -> Result<()> {
        [item, to].into_iter().try_for_each(linkable)?;
        let call = on_project!(
            item.project,
            CreateIssueLink,
            issue(item.number),
            target_project(to.project.path()),
            target_issue(to.number),
            link_type(match relation {
                Relation::RelatesTo | Relation::ParentOf => IssueLinkType::RelatesTo,
                Relation::Blocks => IssueLinkType::Blocks,
                Relation::BlockedBy => IssueLinkType::IsBlockedBy,
            }),
        );
        self.api.ensure(call, &["already assigned"]).await
    }

    async fn assign(&self, item: &Item, users: &[String], on: bool) -> Result<()> {
        self.appoint(item, "assignee", |issue| issue.assignees, users, on).await
    }

    async fn set_milestone(&self, item: &Item, title: Option<&str>) -> Result<()> {
        let id = match title {
            Some(title) => self.milestone(&item.project, title).await?,
            None => 0,
        };
        self.api.change(editing(item)?.with("milestone_id", id)).await
    }

    async fn set_fields(
        &self,
        _: &Item,
        _: &Board,
        _: &BTreeMap<String, FieldValue>,
    ) -> Result<()> {
        Err(no_fields())
    }

    async fn load_ledger(&self, project: &Project) -> Result<Option<(String, String)>> {
        self.read_ledger(project).await
    }

    async fn store_ledger(
        &self,
        project: &Project,
        text: &str,
        over: Option<&str>,
    ) -> Result<bool> {
        self.write_ledger(project, text, over).await
    }
}

impl GitLab {
    async fn relabel(&self, item: &Item, field: &str, labels: &[String]) -> Result<()> {
        if labels.is_empty() {
            return Ok(());
        }
        self.api.change(editing(item)?.with(field, label_list(labels)?)).await
    }

    /// Adds or removes assignees or reviewers. GitLab takes only the whole list, by id.
    pub(super) async fn appoint(
        &self,
        item: &Item,
        role: &str,
        holders: fn(shapes::Issue) -> Option<Vec<shapes::User>>,
        logins: &[String],
        on: bool,
    ) -> Result<()> {
        let ids = |issue| holders(issue).into_iter().flatten().map(|user| user.id);
        let named = try_join_all(logins.iter().map(|login| self.user_id(login)));
        let (issue, named) = try_join(self.raw_item(item), named).await?;
        // Those who are there come first, as the free tier keeps only the first.
        let mut wanted: Vec<u64> = ids(issue).collect();
        if on {
            let new: BTreeSet<_> =
                named.iter().flatten().filter(|id| !wanted.contains(id)).collect();
            wanted.extend(new);
        } else {
            wanted.retain(|id| !named.contains(&Some(*id)));
        }
        wanted.extend(wanted.is_empty().then_some(0));
        let call = editing(item)?.with_each(&format!("{role}_ids[]"), wanted);
        let after: Vec<_> = ids(self.api.json(call).await?).map(Some).collect();
        // GitLab answers as if it had done it.
        match logins.iter().zip(named).find(|(_, id)| on && !after.contains(id)) {
            Some((login, _)) => Err(ForgeError::Rejected(format!(
                "GitLab did not take {login} as {role} of {item}; they need access to the project, \
                 and the free tier takes only one"
            ))),
            None => Ok(()),
        }
    }

    async fn milestone(&self, project: &Project, title: &str) -> Result<u64> {
        let call =
            below_project(Method::GET, project, "milestones").with("include_ancestors", true);
        let all: Vec<shapes::Milestone> = self.api.list(call).await?;
        let milestone = all.iter().find(|it| harness_model::labels::same(&it.title, title));
        milestone.map(|milestone| milestone.id).ok_or_else(|| {
            ForgeError::NotFound(format!("{project} has no milestone {title:?}; create it first"))
        })
    }
}

fn editing(item: &Item) -> Result<Call> {
    Ok(on_item!(item, EditIssue | EditMergeRequest))
}

/// A comma would make two labels of one, and GitLab would create both.
fn label_list(labels: &[String]) -> Result<String> {
    match labels.iter().find(|label| label.contains(',')) {
        Some(label) => Err(ForgeError::Unsupported(format!(
            "a GitLab label cannot hold a comma, as {label:?} does"
        ))),
        None => Ok(labels.join(",")),
    }
}

fn linkable(item: &Item) -> Result<()> {
    if (item.project.forge(), item.kind) == (ForgeKind::GitLab, ItemKind::Issue) {
        return Ok(());
    }
    let why = format!("GitLab links only its own issues; mention {item} in a comment instead");
    Err(ForgeError::Unsupported(why))
}

fn no_transitions() -> ForgeError {
    ForgeError::Unsupported("GitLab issues have no transitions; use labels, or close".to_owned())
}

pub(super) fn awards(method: Method, item: &Item, comment: Option<u64>, id: &str) -> Call {
    let note = comment.map(|id| format!("notes/{id}/")).unwrap_or_default();
    below_item(method, item, format!("{note}award_emoji{id}"))
}

pub(super) fn emoji(reaction: Reaction) -> &'static str {
    match reaction {
        Reaction::ThumbsUp => "thumbsup",
        Reaction::ThumbsDown => "thumbsdown",
        Reaction::Laugh => "laughing",
        Reaction::Confused => "confused",
        Reaction::Heart => "heart",
        Reaction::Hooray => "tada",
        Reaction::Rocket => "rocket",
        Reaction::Eyes => "eyes",
    }
}
