//! What the maintainers did with an item, as the expectations of a case.

use harness_model::pull::{Diff, Pull, Review, Thread, Verdict};
use harness_model::tracker::{Comment, Issue};
use harness_model::{labels, text};
use serde_json::{Value, json};

const RUBRIC_BYTES: usize = 30_000;
/// What projects call a thing, triage's outcome for it, and the label that triage gives it.
const MEANINGS: [(&[&str], &str, &str); 6] = [
    (&["duplicate"], "duplicate", labels::DUPLICATE),
    (
        &["wontfix", "won't fix", "not-planned", "not planned", "invalid"],
        "not-planned",
        labels::NOT_PLANNED,
    ),
    (&["question", "support"], "question", labels::QUESTION),
    (&["bug"], "sufficient", labels::BUG),
    (&["documentation", "docs"], "sufficient", labels::DOCUMENTATION),
    (&["feature", "enhancement"], "sufficient", labels::FEATURE),
];

fn rubric(lead: String, parts: impl Iterator<Item = String>) -> String {
    text::shorten(&parts.fold(lead, |all, part| format!("{all}\n\n{part}")), RUBRIC_BYTES)
}

fn said(comment: &Comment) -> String {
    format!("{}: {}", comment.author.login, comment.body)
}

/// `None` if neither a label nor a fix says what the issue was.
pub(super) fn triage(issue: &Issue, comments: &[Comment], fix: Option<&Pull>) -> Option<Value> {
    // As in `kind/bug` and `type: bug`.
    let names: Vec<&str> =
        issue.labels.iter().filter_map(|it| it.rsplit(['/', ':']).next()).map(str::trim).collect();
    let meaning =
        MEANINGS.iter().find(|(words, ..)| words.iter().any(|it| labels::contains(&names, it)));
    let outcome = meaning.map(|it| it.1).or(fix.map(|_| "sufficient"))?;
    let lead = format!(
        "Should foresee how it ended: closed with the labels {:?}, after this.",
        issue.labels
    );
    let fixed = fix.map(|Pull { issue, .. }| format!("Fixed by: {}\n{}", issue.title, issue.body));
    Some(json!({
        "outcome": outcome,
        "labels": {"required": Vec::from_iter(meaning.map(|it| it.2))},
        "triage_expectations": rubric(lead, fixed.into_iter().chain(comments.iter().map(said))),
    }))
}

/// Two right fixes may differ, so only the heart of the merged one is required: the file that it
/// changed most, among those that it did not add and that are not tests, notes or lock files.
pub(super) fn code(diff: &Diff) -> Value {
    let is_source = |path: &str| {
        !["test", "spec", ".md", "lock"].iter().any(|it| path.to_lowercase().contains(it))
    };
    let existing = diff
        .files
        .iter()
        .filter(|file| file.patch.as_ref().is_some_and(|it| !it.starts_with("@@ -0,0")));
    let heart = existing
        .filter(|file| is_source(&file.path))
        .max_by_key(|file| file.additions + file.deletions);
    let patches = diff
        .files
        .iter()
        .map(|file| format!("{}\n{}", file.path, file.patch.as_deref().unwrap_or_default()));
    json!({
        "pull_requests": {"count": 1},
        "expected_files": Vec::from_iter(heart.map(|file| file.old_path.as_ref().unwrap_or(&file.path))),
        "code_expectations": rubric("Should do what the merged change did, in any form.".into(), patches),
    })
}

/// `None` if it changed before it was merged, and no review says why.
pub(super) fn review(reviews: &[Review], threads: &[Thread], unchanged: bool) -> Option<Value> {
    let outcome = match reviews.iter().any(|review| review.verdict == Verdict::RequestChanges) {
        true => ["request-changes", "reject"],
        false if unchanged => ["approve", "comment"],
        false if !threads.is_empty() => ["request-changes", "comment"],
        false => return None,
    };
    let reviews =
        reviews.iter().map(|it| format!("{} ({:?}): {}", it.author.login, it.verdict, it.body));
    let threads = threads
        .iter()
        .flat_map(|it| it.comments.iter().map(|post| format!("On {}, {}", it.path, said(post))));
    let lead =
        "Should raise what the reviewers raised, which follows, and invent no fault.".to_owned();
    Some(json!({"outcome": outcome, "review_expectations": rubric(lead, reviews.chain(threads))}))
}
