//! Reviews, for which GitLab has no object. Ours is its diff discussions, an approval, and last a
//! note whose hidden first line holds the verdict.
//!
//! Draft notes are not used: publishing them also sends the drafts of a crashed run or of the
//! token's owner, and answers 204 for those that it drops.

use futures_util::future::try_join;
use gitlab::api::projects::merge_requests::approvals::MergeRequestApprovals;
use gitlab::api::projects::merge_requests::discussions::CreateMergeRequestDiscussion;
use gitlab::api::projects::merge_requests::{ApproveMergeRequest, UnapproveMergeRequest};
use harness_model::Item;
use harness_model::effect::NewReview;
use harness_model::marker::Marker;
use harness_model::pull::{DiffLine, InlineComment, Review, Thread, Verdict};
use harness_model::tracker::{Comment, Identity};
use serde::Deserialize;
use serde_json::Value;

use super::api::malformed;
use super::notes::{BODY_LIMIT, inert};
use super::{GitLab, shapes};
use crate::common::found;
use crate::rest::Call;
use crate::write::ForgeWrite;
use crate::{CodeRead, ForgeError, ForgeRead, Result, inline};

const HEADING: &str = "<!-- harness:review-note v1 ";
const ONE_SUBMISSION: jiff::SignedDuration = jiff::SignedDuration::from_secs(10);
/// A bad position is answered with 400 or with 500, so only a 500 that stays is taken for one.
const PLACING_ROUNDS: usize = 4;
const VERDICTS: [(Verdict, &str); 3] = [
    (Verdict::Approve, "approve"),
    (Verdict::RequestChanges, "changes-requested"),
    (Verdict::Comment, "comment"),
];

/// The hidden line, then for a dismissed review one line that says why, then the body.
fn write(verdict: Verdict, head: &str, dismissal: Option<&str>, body: &str) -> String {
    let word = VERDICTS.iter().find(|(known, _)| *known == verdict).map_or("", |(_, word)| word);
    match dismissal.map(harness_model::text::inline) {
        Some(why) => {
            format!("{HEADING}{word} {head} dismissed -->\n**Dismissed:** {why}\n\n{body}")
        }
        None => format!("{HEADING}{word} {head} standing -->\n{body}"),
    }
}

/// The review that a note is, if a bot or our own token wrote it as one.
pub(super) fn read(us: &Identity, note: &Comment) -> Option<Review> {
    let (fields, rest) = note.body.strip_prefix(HEADING)?.split_once(" -->\n")?;
    let [word, head, state] = fields.split(' ').collect::<Vec<_>>()[..] else { return None };
    let dismissed = state == "dismissed";
    let body = if dismissed { rest.split_once("\n\n")?.1 } else { rest };
    let verdict = VERDICTS.iter().find(|(_, known)| *known == word)?.0;
    let (body, head_sha) = (body.to_owned(), Some(head.to_owned()));
    (note.author.bot || us.user.same_as(&note.author)).then(|| Review {
        dismissed,
        body,
        head_sha,
        ..bare(note, verdict)
    })
}

fn bare(note: &Comment, verdict: Verdict) -> Review {
    Review {
        id: note.id,
        author: note.author.clone(),
        verdict,
        dismissed: false,
        body: String::new(),
        head_sha: None,
        url: note.url.clone(),
        submitted_at: note.created_at,
    }
}

impl GitLab {
    /// A person's verdict is known by its system note, and its text is the note that came with it.
    pub(super) async fn read_reviews(&self, pull: &Item) -> Result<Vec<Review>> {
        let (us, notes) = try_join(self.identity(), self.notes(pull)).await?;
        let notes = notes.into_iter().filter(|note| note.position.is_none());
        let notes: Vec<_> = notes.map(|note| (note.system, self.comment(pull, note))).collect();
        let by_person = |note: &Comment, verdict| {
            let summary = notes.iter().rfind(|(system, other)| {
                let apart = other.created_at.duration_since(note.created_at).abs();
                !system && other.author == note.author && apart <= ONE_SUBMISSION
            });
            let body = summary.map(|(_, summary)| summary.body.clone()).unwrap_or_default();
            Review { body, ..bare(note, verdict) }
        };
        let mut reviews: Vec<Review> = Vec::new();
        for (system, note) in &notes {
            match note.body.as_str() {
                _ if !system => reviews.extend(read(&us, note)),
                _ if note.author.bot || us.user.same_as(&note.author) => {}
                "approved this merge request" => reviews.push(by_person(note, Verdict::Approve)),
                "requested changes" => reviews.push(by_person(note, Verdict::RequestChanges)),
                "unapproved this merge request" => {
                    let theirs = reviews.iter_mut().filter(|it| it.author.same_as(&note.author));
                    theirs.for_each(|it| it.dismissed |= it.verdict == Verdict::Approve);
                }
                _ => {}
            }
        }
        Ok(reviews)
    }

    pub(super) async fn submit_review(&self, pull: &Item, review: &NewReview) -> Result<Review> {
        let us = self.identity().await?;
        let unplaced = self.place_all(pull, review, &us).await?;
        let verdict = match review.verdict {
            Verdict::Approve if !self.approve(pull, &review.head, &us).await? => {
                self.network.warn(&format!(
                    "GitLab did not take our approval of {pull}, so the review is a comment"
                ));
                Verdict::Comment
            }
            Verdict::RequestChanges => self.unapprove(pull).await.map(|()| review.verdict)?,
            verdict => verdict,
        };
        let body = inline::fold(&review.body, &unplaced, BODY_LIMIT);
        let note = self.create_comment(pull, &write(verdict, &review.head, None, &body)).await?;
        read(&us, &note).ok_or_else(|| malformed("the review was not stored as it was sent"))
    }

    pub(super) async fn withdraw_review(&self, pull: &Item, old: &Review, why: &str) -> Result<()> {
        if old.verdict == Verdict::Approve {
            // There is one approval for each user, which another of our reviews may rest on.
            let needs_it = |it: &Review| {
                (it.verdict, it.dismissed) == (Verdict::Approve, false)
                    && it.id != old.id
                    && it.author.same_as(&old.author)
            };
            if !self.read_reviews(pull).await?.iter().any(needs_it) {
                self.unapprove(pull).await?;
            }
        }
        let head = old.head_sha.as_deref().unwrap_or_default();
        self.update_comment(pull, old.id, &write(old.verdict, head, Some(why), &old.body)).await
    }

    /// Gives the comments that found no place. Any that an interrupted attempt placed are kept.
    async fn place_all(
        &self,
        pull: &Item,
        review: &NewReview,
        us: &Identity,
    ) -> Result<Vec<InlineComment>> {
        if review.comments.is_empty() {
            return Ok(Vec::new());
        }
        let (request, reviews, before) = futures_util::try_join!(
            self.prepared(pull),
            self.read_reviews(pull),
            self.threads(pull)
        )?;
        // The lines were found in another diff if the head has moved.
        let refs = request.diff_refs.filter(|refs| refs.head_sha.as_ref() == Some(&review.head));
        let Some(refs) = refs else { return Ok(review.comments.clone()) };
        let stamp = |body| Marker::split(body).and_then(|(marker, _)| marker.stamp);
        let earlier = reviews.iter().rfind(|other| {
            us.user.same_as(&other.author)
                && (stamp(&review.body).is_none() || stamp(&other.body) != stamp(&review.body))
        });
        let floor = earlier.map_or(0, |earlier| earlier.id);
        let copies = |threads: &[Thread], comment: &InlineComment| -> Vec<u64> {
            let (line, text) = (comment.line.map(|line| inline::side(line).0), text(comment));
            let there = threads.iter().filter(|it| it.path == comment.path && it.line == line);
            let firsts = there.filter_map(|thread| thread.comments.first());
            let ours = firsts.filter(|first| first.id > floor && us.user.same_as(&first.author));
            ours.filter(|first| first.body.trim() == text.trim()).map(|first| first.id).collect()
        };

        let (mut made, mut after, mut unplaced) = (Vec::new(), before, Vec::new());
        for _ in 0..PLACING_ROUNDS {
            let mut uncertain = false;
            for comment in review.comments.iter().filter(|it| copies(&after, it).is_empty()) {
                match self.api.json::<Value>(discussion(pull, &refs, comment)?).await {
                    Ok(discussion) => made.extend(discussion["notes"][0]["id"].as_u64()),
                    Err(ForgeError::Rejected(_)) => {}
                    Err(ForgeError::Uncertain(_)) => uncertain = true,
                    Err(error) => return Err(error),
                }
            }
            after = self.threads(pull).await?;
            if !uncertain {
                break;
            }
        }
        for comment in &review.comments {
            let copies = copies(&after, comment);
            unplaced.extend(copies.is_empty().then(|| comment.clone()));
            // A racing run placed it first.
            for twin in copies.iter().filter(|id| Some(*id) != copies.iter().min()) {
                if made.contains(twin) {
                    self.delete_comment(pull, *twin).await?;
                }
            }
        }
        Ok(unplaced)
    }

    /// Whether our approval now stands.
    async fn approve(&self, pull: &Item, head: &str, us: &Identity) -> Result<bool> {
        #[derive(Deserialize)]
        struct Approvals {
            approved_by: Vec<Approver>,
        }
        #[derive(Deserialize)]
        struct Approver {
            user: Option<shapes::User>,
        }

        let (project, number) = (&pull.project, pull.number);
        let call = on_project!(project, ApproveMergeRequest, merge_request(number), sha(head));
        match self.api.change(call).await {
            Ok(()) => Ok(true),
            // So it is for a bad token, an approval that stands already, and a user who may not.
            Err(ForgeError::Unauthorised(_)) => {
                let call = on_project!(project, MergeRequestApprovals, merge_request(number));
                let mut all = self.api.json::<Approvals>(call).await?.approved_by.into_iter();
                Ok(all.any(|approver| us.user.same_as(&shapes::user(approver.user))))
            }
            // The head has moved.
            Err(ForgeError::Rejected(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn unapprove(&self, pull: &Item) -> Result<()> {
        let call = on_project!(pull.project, UnapproveMergeRequest, merge_request(pull.number));
        found(self.api.change(call).await).map(drop)
    }
}

fn text(comment: &InlineComment) -> String {
    inert(&inline::text(comment, BODY_LIMIT))
}

/// The crate's own `Position` cannot name a whole file.
fn discussion(pull: &Item, refs: &shapes::DiffRefs, comment: &InlineComment) -> Result<Call> {
    let (kind, old, new) = match comment.line {
        Some(DiffLine::Added { new }) => ("text", None, Some(new)),
        Some(DiffLine::Removed { old }) => ("text", Some(old), None),
        Some(DiffLine::Context { old, new }) => ("text", Some(old), Some(new)),
        None => ("file", None, None),
    };
    let (project, number) = (&pull.project, pull.number);
    Ok(on_project!(
        project,
        CreateMergeRequestDiscussion,
        merge_request(number),
        body(text(comment))
    )
    .with("position[position_type]", kind)
    .with_each("position[base_sha]", refs.base_sha.as_ref())
    .with_each("position[start_sha]", refs.start_sha.as_ref())
    .with_each("position[head_sha]", refs.head_sha.as_ref())
    .with("position[old_path]", comment.old_path.as_ref().unwrap_or(&comment.path))
    .with("position[new_path]", &comment.path)
    .with_each("position[old_line]", old)
    .with_each("position[new_line]", new)
    .once())
}
