//! From a review's result to its effects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use harness_model::effect::{CloseReason, Effect, NewReview};
use harness_model::hand_off::{Happening, ReviewEvent};
use harness_model::job::Job;
use harness_model::labels::{READY_FOR_MERGE, REJECTED, REQUIRES_MANUAL_REVIEW};
use harness_model::plan::{Plan, PlanError};
use harness_model::pull::{Diff, InlineComment, Pull, Thread, Verdict};
use harness_model::text;
use harness_model::tracker::{Comment, Identity, Label, State};
use jiff::{SignedDuration, Timestamp};

use super::result::{Action, Finding, ReviewResult};
use super::size::is_too_large;
use super::{HEAD, Review, SLOT, VERDICT, report};
use crate::{diff, render};

const REDISPATCH_SLOT: &str = "stale-head-redispatch";
const REDISPATCH_PAUSE: SignedDuration = SignedDuration::from_secs(300);
/// Findings of one category this close together are the same finding.
const NEARBY_LINES: u64 = 5;

pub(super) struct Observed {
    pub job: Job,
    pub pull: Pull,
    /// Or why it could not be read.
    pub diff: Result<Diff, String>,
    pub threads: Vec<Thread>,
    pub comments: Vec<Comment>,
    pub labels: Vec<Label>,
    pub us: Identity,
    pub now: Timestamp,
}

impl Observed {
    /// Our comment in a slot, and whether this very run wrote its present text.
    fn sticky(&self, slot: &str) -> Option<(&Comment, bool)> {
        let (marker, comment) = self.us.sticky(&self.comments, slot)?;
        Some((comment, marker.stamp.is_some_and(|stamp| stamp.run == self.job.run)))
    }
}

pub(super) fn plan(
    result: &ReviewResult,
    state: &Observed,
    settings: &Review,
) -> Result<Plan, PlanError> {
    let (pull, item) = (&state.pull, &state.pull.issue.item);
    if pull.issue.state != State::Open {
        return Ok(match state.sticky(SLOT) {
            // An earlier `apply` of this run got there first, and may itself have closed it.
            Some((_, true)) => Plan::new("skipped"),
            _ => skipped(pull, &not_open(pull)),
        });
    }
    let mut seen = state.job.pins.head.iter().chain(&result.head_sha);
    if let Some(reviewed) = seen.find(|sha| !sha.eq_ignore_ascii_case(&pull.head_sha)) {
        return Ok(stale(reviewed, state));
    }

    let mut findings: Vec<_> =
        result.findings.iter().filter(|f| f.severity >= settings.threshold).collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    let (action, notice) = final_action(result, &findings, state, settings)?;
    let mut plan = Plan::new(action.name());
    let (verdict, head) = (Verdict::RequestChanges, pull.head_sha.clone());
    plan.review_event = match action {
        // On our own pull request the forge takes this verdict for a comment.
        Action::RequestChanges => {
            ReviewEvent::Instead(Some(Happening::Reviewed { pull: item.clone(), verdict, head }))
        }
        Action::Reject => ReviewEvent::Instead(None),
        _ => ReviewEvent::AsPosted,
    };
    let vetted = result.label_actions.as_ref().filter(|_| action != Action::Failure);
    let vetted =
        vetted.map(|actions| actions.vet(&state.labels, &[], &mut plan)).unwrap_or_default();
    let mut facts = BTreeMap::from([(VERDICT.to_owned(), action.name().to_owned())]);
    if action == Action::Failure {
        let reason = text::code(result.reason.as_deref().unwrap_or("unknown"));
        let body =
            format!("{} The agent stopped with {reason}.\n\n{}", report::NO_REVIEW, report::RETRY);
        plan.push("comment", item, Effect::sticky(SLOT, body)).facts = facts;
    } else {
        facts.insert(HEAD.to_owned(), pull.head_sha.clone());
        let note =
            notice.map_or(result.body.clone(), |notice| format!("{notice}\n\n{}", result.body));
        let mut body = report::summary(action, &pull.head_sha, &note, &findings) + &vetted.note;
        if action == Action::RequestChanges {
            body += report::HINTS;
        }
        plan.push("comment", item, Effect::sticky(SLOT, body)).facts = facts.clone();
        formal_review(&mut plan, action, &findings, state, facts);
    }

    let outcome = match action {
        Action::Approve if !pull.draft => Some(READY_FOR_MERGE),
        Action::Approve | Action::Comment => Some(REQUIRES_MANUAL_REVIEW),
        Action::Reject => Some(REJECTED),
        Action::RequestChanges | Action::Failure => None,
    };
    let outcomes = [READY_FOR_MERGE, REQUIRES_MANUAL_REVIEW, REJECTED].into_iter();
    let outdated = outcomes.filter(|label| Some(*label) != outcome).map(str::to_owned);
    let remove: Vec<_> =
        outdated.chain(vetted.remove).filter(|l| pull.issue.has_label(l)).collect();
    let add = outcome.map(str::to_owned).into_iter().chain(vetted.add);
    let add: Vec<_> = add.filter(|label| !pull.issue.has_label(label)).collect();
    if !remove.is_empty() {
        plan.push("unlabel", item, Effect::RemoveLabels { labels: remove });
    }
    if !add.is_empty() {
        plan.push("label", item, Effect::AddLabels { labels: add });
    }
    if action == Action::Reject {
        let note = "Closing this, as the review rejected its approach. Reopen it if you disagree.";
        plan.push("closing-note", item, Effect::comment(note));
        let reason = CloseReason::NotPlanned;
        plan.push("close", item, Effect::Close { reason, transition: None });
    }
    Ok(plan)
}

pub(super) fn not_open(pull: &Pull) -> String {
    format!("this pull request is already {}", render::state(pull.issue.state))
}

pub(super) fn skipped(pull: &Pull, reason: &str) -> Plan {
    let mut plan = Plan::new("skipped");
    plan.push("skipped", &pull.issue.item, Effect::comment(format!("Review skipped: {reason}.")));
    plan
}

/// The verdict once our own rules have had their say, and why it is not the model's.
fn final_action(
    result: &ReviewResult,
    findings: &[&Finding],
    state: &Observed,
    settings: &Review,
) -> Result<(Action, Option<String>), PlanError> {
    let downgrade = |notice: &str| Ok((Action::Comment, Some(notice.to_owned())));
    match result.action {
        Action::RequestChanges | Action::Reject if findings.is_empty() => {
            downgrade("No finding reaches this repository's severity threshold.")
        }
        Action::Approve => {
            let refuse = |why: &str| Err(PlanError(format!("cannot approve: {why}")));
            let diff = match &state.diff {
                Err(error) => return refuse(&format!("the changed files are unknown: {error}")),
                Ok(diff) if diff.files.is_empty() => return refuse("no changed file is listed"),
                Ok(diff) if !diff.complete => {
                    return refuse("the list of changed files is truncated");
                }
                Ok(diff) => diff,
            };
            let protected = settings.protected_in(diff);
            if result.findings.iter().any(Finding::bars_approval) {
                refuse("a finding is high, critical or about a protected path")
            } else if !protected.is_empty() {
                downgrade(&report::protected_notice(&protected))
            } else if is_too_large(diff) {
                downgrade("This change is too large for an automatic approval.")
            } else {
                Ok((Action::Approve, None))
            }
        }
        other => Ok((other, None)),
    }
}

fn formal_review(
    plan: &mut Plan,
    action: Action,
    findings: &[&Finding],
    state: &Observed,
    facts: BTreeMap<String, String>,
) {
    let item = &state.pull.issue.item;
    let verdict = match action {
        Action::Approve => Verdict::Approve,
        Action::RequestChanges | Action::Reject => Verdict::RequestChanges,
        Action::Comment | Action::Failure => Verdict::Comment,
    };
    // A protected branch may forbid dismissals, and the labels must still follow the verdict.
    plan.push("withdraw", item, Effect::withdraw_all_but(verdict)).may_be_denied = true;

    let comments = match &state.diff {
        Ok(diff) => inline_comments(diff, findings, state),
        Err(error) => {
            plan.warn(format!("no inline comments, as the diff could not be read: {error}"));
            Vec::new()
        }
    };
    let body = match (verdict, state.sticky(SLOT)) {
        (Verdict::Comment, _) if comments.is_empty() => return,
        (Verdict::Approve, _) => String::new(),
        (_, Some((comment, _))) => {
            format!("All findings are in [the review comment]({}).", comment.url)
        }
        (_, None) => "All findings are in the review comment above.".to_owned(),
    };
    let review = NewReview { verdict, body, head: state.pull.head_sha.clone(), comments };
    plan.push("review", item, Effect::Review(review)).facts = facts;
}

/// A finding that still has an open thread of ours gets no second one.
fn inline_comments(diff: &Diff, findings: &[&Finding], state: &Observed) -> Vec<InlineComment> {
    let place = |finding: &&Finding| {
        let (line, body) = (finding.line?, report::inline(finding));
        let comment =
            diff::comment(diff, &finding.file, line, &body, finding.suggestion.as_deref())?;
        let raises_it = |thread: &Thread| {
            let ours = thread.comments.first().filter(|first| first.author.same_as(&state.us.user));
            let near = thread.line.is_some_and(|at| at.abs_diff(line) <= NEARBY_LINES);
            ours.is_some_and(|first| {
                first.body.contains(&body) || near && report::is_of_category(&first.body, finding)
            })
        };
        let mut open = state.threads.iter().filter(|t| !t.resolved && t.path == comment.path);
        (!open.any(raises_it)).then_some(comment)
    };
    findings.iter().filter_map(place).collect()
}

fn stale(reviewed: &str, state: &Observed) -> Plan {
    let (item, head) = (&state.pull.issue.item, &state.pull.head_sha);
    let waiting = state.sticky(REDISPATCH_SLOT).is_some_and(|(request, by_this_run)| {
        !by_this_run && state.now.duration_since(request.updated_at) < REDISPATCH_PAUSE
    });
    let mut plan = Plan::new(if waiting { "stale-head-waiting" } else { "stale-head" });
    let notice = format!(
        "**Review discarded** (`stale-head`): it covered {}, and the head is now {}. \
         If no new review follows, comment `/fs-review`.",
        text::code(reviewed),
        text::code(head),
    );
    plan.push("comment", item, Effect::sticky(SLOT, notice)).facts =
        [(VERDICT.to_owned(), "stale-head".to_owned())].into();
    if !waiting {
        plan.review_event = ReviewEvent::Instead(Some(Happening::HeadMoved(item.clone())));
        let request = format!("Requested a new review, of {}.", report::short(head));
        plan.push("redispatch", item, Effect::sticky(REDISPATCH_SLOT, request)).facts =
            [(HEAD.to_owned(), head.clone())].into();
    }
    plan
}
