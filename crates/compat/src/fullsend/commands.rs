//! The `fullsend` commands that a user's scripts call. Their text passes the guard like any other.

use std::sync::Arc;

use futures_util::try_join;
use harness_config::Config;
use harness_forge::Readers;
use harness_model::effect::{Effect, NewReview};
use harness_model::job::Trigger;
use harness_model::marker::{Namespace, REVIEW_SLOT};
use harness_model::plan::Plan;
use harness_model::pull::Verdict;
use harness_model::{Error, Item, Target};
use serde::Deserialize;
use serde_json::{Value, json};

use harness_engine::{Host, Options, ProjectContext, new_job, supervisor};
use harness_model::guard::Supervisor;
use harness_model::run::Mode;

use super::hooks::variables::TRIGGER;

#[derive(Deserialize)]
struct Review {
    #[serde(default)]
    action: String,
    #[serde(default)]
    body: String,
    reason: Option<String>,
    head_sha: Option<String>,
    #[serde(default)]
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    severity: String,
    file: String,
    line: Option<u64>,
    description: String,
    remediation: Option<String>,
}

pub struct Helper<'a> {
    pub host: &'a Arc<Host>,
    pub item: Item,
    pub mode: Mode,
}

impl Helper<'_> {
    pub async fn get(&self) -> Result<Value, Error> {
        let (item, forges) = (&self.item, &self.host.forges);
        let tracker = forges.tracker(&item.project)?;
        let (issue, comments) = try_join!(tracker.issue(item), tracker.comments(item))?;
        let comments = comments.into_iter().map(|comment| {
            json!({
                "id": comment.id.to_string(),
                "author": comment.author.login,
                "body": comment.body,
                "created_at": comment.created_at,
                "html_url": comment.url,
            })
        });
        Ok(json!({
            "number": item.number,
            "title": issue.title,
            "body": issue.body,
            "url": forges.servers().item_url(&issue.item),
            "labels": issue.labels,
            "comments": comments.collect::<Vec<_>>(),
        }))
    }

    /// `marker` is an HTML comment such as `<!-- fullsend:triage-agent -->`.
    pub async fn comment(&self, marker: &str, body: &str) -> Result<(), Error> {
        let slot = marker.trim().trim_start_matches("<!--").trim_end_matches("-->").trim();
        let slot = slot.strip_prefix("fullsend:").unwrap_or(slot);
        let body = body.trim_start().strip_prefix(marker.trim()).unwrap_or(body).trim();
        if slot.is_empty() || body.is_empty() {
            return Err(Error::usage("neither the marker nor the comment may be empty"));
        }
        let item = self.host.forges.tracker(&self.item.project)?.issue(&self.item).await?.item;
        self.post(&item, Plan::only("comment", &item, Effect::sticky(slot, body))).await
    }

    /// False, with nothing written, if the head is no longer the one that was reviewed.
    pub async fn review(&self, result: &str, head: Option<String>) -> Result<bool, Error> {
        let review: Review = serde_json::from_str(result)
            .map_err(|error| Error::Usage(format!("the review result: {error}")))?;
        let (item, code) = (&self.item, self.host.forges.code(&self.item.project)?);
        let (pull, diff) = try_join!(code.pull(item), code.diff(item))?;
        if head.iter().chain(&review.head_sha).any(|sha| !sha.eq_ignore_ascii_case(&pull.head_sha))
        {
            return Ok(false);
        }
        let verdict = match review.action.to_lowercase().replace('_', "-").as_str() {
            "approve" => Some(Verdict::Approve),
            "request-changes" | "reject" => Some(Verdict::RequestChanges),
            "comment" | "" => Some(Verdict::Comment),
            "failure" => None,
            other => {
                return Err(Error::Usage(format!("the review's action `{other}` is not known")));
            }
        };
        let body = match review.body.trim() {
            "" => format!("Review: {}. {}", review.action, review.reason.unwrap_or_default()),
            body => body.to_owned(),
        };
        let mut plan = Plan::default();
        let comment = plan.push("comment", item, Effect::sticky(REVIEW_SLOT, body));
        let Some(verdict) = verdict else { return self.post(item, plan).await.map(|()| true) };
        comment.facts.insert("head".to_owned(), pull.head_sha.clone());
        plan.push("withdraw", item, Effect::withdraw_all_but(verdict));
        let inline = |Finding { severity, file, line, description, remediation }: Finding| {
            let body =
                format!("**{severity}**: {description}\n\n{}", remediation.unwrap_or_default());
            harness_stock::inline_comment(&diff, &file, line?, body.trim(), None)
        };
        let comments: Vec<_> = review.findings.into_iter().filter_map(inline).collect();
        if verdict != Verdict::Comment || !comments.is_empty() {
            let body = "The review comment has the details.".to_owned();
            let review = NewReview { verdict, body, head: pull.head_sha, comments };
            plan.push("review", item, Effect::Review(review));
        }
        self.post(item, plan).await.map(|()| true)
    }

    async fn post(&self, item: &Item, plan: Plan) -> Result<(), Error> {
        let mut ctx =
            ProjectContext::new(self.host, &item.project, Config::stock(), &Options::default())?;
        ctx.scope.namespace = Namespace::Fullsend;
        let of_run = self.host.env.get(TRIGGER).and_then(|text| serde_json::from_str(text).ok());
        let trigger = of_run.unwrap_or_else(|| Trigger::by_hand(None));
        let job = new_job("script", Target::Item(item.clone()), trigger);
        supervisor::write(&ctx, &job, (Supervisor::ScriptCommand, plan), self.mode).await.map(drop)
    }
}
