//! Submitting a review so that it appears whole, once, and with every comment.

use std::time::Duration;

use harness_model::Item;
use harness_model::effect::NewReview;
use harness_model::marker::Marker;
use harness_model::pull::{InlineComment, Review, Verdict};
use serde_json::{Value, json};

use super::{GitHub, shapes};
use crate::common::BODY_LIMIT;
use crate::{ForgeError, Result, inline};

/// REST cannot put a comment on a whole file into a review.
const FILE_COMMENT: &str = "mutation($review: ID!, $path: String!, $body: String!) {
  addPullRequestReviewThread(
    input: {pullRequestReviewId: $review, path: $path, body: $body, subjectType: FILE}
  ) { thread { id } }
}";

/// How GitHub refuses a review from someone who has a draft.
const HAS_DRAFT: &str = "pending review";
/// Milliseconds between looks at the draft of a racing `apply`.
const RIVAL_WAITS: [u64; 6] = [100, 200, 400, 800, 2000, 4000];

impl GitHub {
    pub(super) async fn submit_review(&self, pull: &Item, review: &NewReview) -> Result<Review> {
        match self.review_with(pull, review, &review.comments, &[]).await {
            // One line outside the diff fails the whole call, and GitHub does not say which.
            Err(ForgeError::Rejected(why))
                if !review.comments.is_empty() && !why.contains(HAS_DRAFT) =>
            {
                self.review_with(pull, review, &[], &review.comments).await
            }
            submitted => submitted,
        }
    }

    async fn review_with(
        &self,
        pull: &Item,
        review: &NewReview,
        placed: &[InlineComment],
        folded: &[InlineComment],
    ) -> Result<Review> {
        let route = format!("pulls/{}/reviews", pull.number);
        let on_lines: Vec<_> = placed.iter().filter_map(on_line).collect();
        let on_files: Vec<_> = placed.iter().filter(|comment| comment.line.is_none()).collect();
        let body = inline::fold(&review.body, folded, BODY_LIMIT);
        let request = json!({"commit_id": review.head, "body": body, "comments": on_lines});
        if on_files.is_empty() {
            return self.with_verdict(pull, &route, request, review.verdict).await;
        }
        // Nobody sees a draft, so a run that dies before it is submitted has written nothing.
        let draft = self.post_review(pull, &route, request).await?;
        match self.complete(pull, review, &draft, on_files).await {
            Err(ForgeError::NotFound(_)) => self.give_way(pull).await,
            submitted => submitted,
        }
    }

    async fn complete(
        &self,
        pull: &Item,
        review: &NewReview,
        draft: &shapes::Review,
        on_files: Vec<&InlineComment>,
    ) -> Result<Review> {
        let mut unplaced = Vec::new();
        for comment in on_files {
            let body = inline::text(comment, BODY_LIMIT);
            let variables = json!({"review": draft.node_id, "path": comment.path, "body": body});
            match self.writing(pull).mutate_once(FILE_COMMENT, variables).await {
                // An unknown path is answered with no thread and no error.
                Ok(reply) if reply["addPullRequestReviewThread"]["thread"].is_object() => {}
                Ok(_) | Err(ForgeError::Rejected(_) | ForgeError::Unsupported(_)) => {
                    unplaced.push(comment.clone());
                }
                Err(error) => return Err(error),
            }
        }
        let request = json!({"body": inline::fold(&review.body, &unplaced, BODY_LIMIT)});
        let route = format!("pulls/{}/reviews/{}/events", pull.number, draft.id);
        self.with_verdict(pull, &route, request, review.verdict).await
    }

    async fn with_verdict(
        &self,
        pull: &Item,
        route: &str,
        mut request: Value,
        verdict: Verdict,
    ) -> Result<Review> {
        request["event"] = json!(match verdict {
            Verdict::Approve => "APPROVE",
            Verdict::RequestChanges => "REQUEST_CHANGES",
            Verdict::Comment => "COMMENT",
        });
        let forbidden = ["your own pull request", "not permitted to approve"];
        match self.post_review(pull, route, request.clone()).await {
            Err(ForgeError::Rejected(why)) if forbidden.iter().any(|words| why.contains(words)) => {
                request["event"] = json!("COMMENT");
                self.post_review(pull, route, request).await
            }
            submitted => submitted,
        }
        .map(Review::from)
    }

    /// GitHub takes no review from someone who has a draft, so one that an earlier run left is
    /// removed. A person's own draft, under their personal token, has no marker and stays.
    async fn post_review(
        &self,
        pull: &Item,
        route: &str,
        request: Value,
    ) -> Result<shapes::Review> {
        let api = self.writing(pull);
        let error = match api.create(route, request.clone()).await {
            Err(ForgeError::Rejected(why)) if why.contains(HAS_DRAFT) => why,
            posted => return posted,
        };
        let Some(draft) = self.draft(pull).await? else { return self.give_way(pull).await };
        if draft.body.as_deref().and_then(Marker::split).is_none() {
            let remedy = format!("submit or discard your draft review of {pull}");
            return Err(ForgeError::Rejected(format!("{error}; {remedy}")));
        }
        match api.delete(&format!("pulls/{}/reviews/{}", pull.number, draft.id)).await {
            // Its maker has just submitted it.
            Err(ForgeError::Rejected(_)) => return self.give_way(pull).await,
            deleted => deleted?,
        }
        match api.create(route, request).await {
            Err(ForgeError::Rejected(why)) if why.contains(HAS_DRAFT) => self.give_way(pull).await,
            posted => posted,
        }
    }

    async fn draft(&self, pull: &Item) -> Result<Option<shapes::Review>> {
        Ok(self.raw_reviews(pull).await?.into_iter().find(shapes::Review::is_pending))
    }

    /// Another `apply` is at work, and each would go on removing the other's draft. So this one
    /// waits, and its caller then looks whether the other has left the same review.
    async fn give_way<T>(&self, pull: &Item) -> Result<T> {
        for wait in RIVAL_WAITS {
            tokio::time::sleep(Duration::from_millis(wait)).await;
            if self.draft(pull).await?.is_none() {
                break;
            }
        }
        Err(ForgeError::Uncertain(format!("another run is reviewing {pull} under our identity")))
    }
}

fn on_line(comment: &InlineComment) -> Option<Value> {
    let (line, removed) = inline::side(comment.line?);
    let side = if removed { "LEFT" } else { "RIGHT" };
    let body = inline::text(comment, BODY_LIMIT);
    Some(json!({"path": comment.path, "line": line, "side": side, "body": body}))
}
