//! Reviews and the threads on a diff.

use harness_model::Item;
use harness_model::effect::NewReview;
use harness_model::plan::Step;
use harness_model::pull::{Review, Thread, Verdict};
use harness_model::tracker::Comment;

use super::{Applied, Applier, Intent, Setting, create_once};
use harness_forge::{ForgeError, Readers, Result, inline};

impl Applier<'_> {
    pub(super) async fn review(
        &self,
        step: &Step,
        pull: &Item,
        review: &NewReview,
    ) -> Result<Applied> {
        let (code, ours) = (
            self.forges.code_client(&pull.project)?,
            self.signature(&step.key, &pull.project).await?,
        );
        let is_mine = |review: &Review| ours.is_on(&review.author, &review.body);
        let earlier = self.forges.code(&pull.project)?.reviews(pull).await?;
        if let Some(done) = earlier.iter().find(|review| is_mine(review)) {
            self.withdraw_twins(&ours, pull, review, &earlier).await?;
            return Ok(Applied::at(&done.url, false));
        }
        // Each run hides the one before it. Hiding is cosmetic, so it may fail.
        if let Some(outdated) =
            earlier.iter().rfind(|review| ours.is_kin(&review.author, &review.body))
        {
            code.hide_review(pull, outdated).await.ok();
        }
        let review = NewReview {
            body: self.marked(step, &pull.project, None, &review.body, 0)?,
            ..review.clone()
        };
        let limit = self.forges.client(&pull.project)?.body_limit();
        for comment in &review.comments {
            self.witness.intends(Intent::post(pull, &inline::text(comment, limit)));
        }
        let look = || async { Ok(code.reviews(pull).await?.into_iter().find(is_mine)) };
        let created = create_once(|| code.create_review(pull, &review), look).await?;
        let mut mine = code.reviews(pull).await?;
        mine.retain(is_mine);
        if mine.len() > 1 {
            self.withdraw_twins(&ours, pull, &review, &mine).await?;
        }
        let first = mine.first().unwrap_or(&created);
        Ok(Applied::at(&first.url, first.id == created.id))
    }

    pub(super) async fn withdraw(
        &self,
        pull: &Item,
        verdicts: &[Verdict],
        message: &str,
    ) -> Result<Applied> {
        let (code, ours) =
            (self.forges.code_client(&pull.project)?, self.signature("", &pull.project).await?);
        let mut changed = false;
        for review in self.forges.code(&pull.project)?.reviews(pull).await? {
            let from_another_run = |stamp: harness_model::marker::Stamp| stamp.run != self.job.run;
            if !review.dismissed
                && verdicts.contains(&review.verdict)
                && ours.is_kin(&review.author, &review.body)
                && ours.stamp_of(&review.author, &review.body).is_some_and(from_another_run)
            {
                code.dismiss_review(pull, &review, message).await?;
                changed = true;
            }
        }
        Ok(Applied::changed(changed))
    }

    pub(super) async fn reply(
        &self,
        step: &Step,
        pull: &Item,
        id: &str,
        text: &str,
    ) -> Result<Applied> {
        let (code, ours) = (
            self.forges.code_client(&pull.project)?,
            self.signature(&step.key, &pull.project).await?,
        );
        let mine = |threads: Vec<Thread>| -> Result<Option<Comment>> {
            let comments = find_thread(threads, pull, id)?.comments;
            Ok(comments.into_iter().find(|comment| ours.is_on(&comment.author, &comment.body)))
        };
        let before = self.forges.code(&pull.project)?.threads(pull).await?;
        self.delete_twin_replies(&ours, pull, &before).await?;
        if let Some(done) = mine(before)? {
            return Ok(Applied::at(&done.url, false));
        }
        let body = self.marked(step, &pull.project, None, text, 0)?;
        self.witness.intends(Intent::post(pull, &body));
        let look = || async { mine(code.threads(pull).await?) };
        let created = create_once(|| code.reply(pull, id, &body), look).await?;
        let after = code.threads(pull).await?;
        self.delete_twin_replies(&ours, pull, &after).await?;
        Ok(Applied::at(&mine(after)?.unwrap_or(created).url, true))
    }

    pub(super) async fn resolve(&self, pull: &Item, id: &str) -> Result<Applied> {
        let open =
            !find_thread(self.forges.code(&pull.project)?.threads(pull).await?, pull, id)?.resolved;
        if open {
            self.will_change(pull, Setting::Resolved(id.to_owned()));
            self.forges.code_client(&pull.project)?.resolve_thread(pull, id, true).await?;
        }
        Ok(Applied::changed(open))
    }
}

/// A thread's id may be valid across a whole forge, so it is taken only from this pull request's.
fn find_thread(threads: Vec<Thread>, pull: &Item, id: &str) -> Result<Thread> {
    let found = threads.into_iter().find(|thread| thread.id == id);
    found.ok_or_else(|| ForgeError::NotFound(format!("{pull} has no thread {id:?}")))
}
