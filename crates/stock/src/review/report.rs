//! The words of a review.

use harness_model::text;

use super::result::{Action, Finding};

pub(super) const NO_REVIEW: &str = "**No review took place.**";
pub(super) const RETRY: &str = "Comment `/fs-review` to try again, or ask a person to review.";
pub(super) const HINTS: &str = "\n\n---\n\nComment `/fs-fix` to have these addressed, or \
    `/fs-fix <instruction>` to say how. You can also push a fix yourself. `/fs-fix-stop` keeps the \
    fix agent away from this pull request.";
const LISTED_PATHS: usize = 30;

pub(super) fn short(sha: &str) -> String {
    text::code(text::truncate(sha, 12))
}

/// The sticky comment's verdict, note and findings.
pub(super) fn summary(action: Action, head: &str, note: &str, findings: &[&Finding]) -> String {
    let verdict = match action {
        Action::Approve => "Approved",
        Action::RequestChanges => "Changes requested",
        Action::Reject => "Rejected",
        Action::Comment | Action::Failure => "A person should review this",
    };
    let mut summary = format!("**{verdict}** at {}\n\n{}", short(head), text::contained(note));
    for (index, finding) in findings.iter().enumerate() {
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = text::code(&format!("{}{line}", finding.file));
        summary += &format!("\n\n#### {}. {} · {place}", index + 1, kind(finding));
        summary += &explanation(finding);
    }
    summary
}

pub(super) fn inline(finding: &Finding) -> String {
    format!("**{}**{}", kind(finding), explanation(finding))
}

/// Whether an inline comment of ours is about this kind of finding, at any severity.
pub(super) fn is_of_category(comment: &str, finding: &Finding) -> bool {
    let ending = format!(" · {}**", text::inline(&finding.category));
    comment.lines().any(|line| line.starts_with("**") && line.ends_with(&ending))
}

pub(super) fn protected_notice(paths: &[&str]) -> String {
    let mut listed: Vec<_> = paths.iter().take(LISTED_PATHS).map(|path| text::code(path)).collect();
    if paths.len() > LISTED_PATHS {
        listed.push(format!("and {} more", paths.len() - LISTED_PATHS));
    }
    format!("This changes protected paths, so it needs human approval: {}.", listed.join(", "))
}

fn kind(finding: &Finding) -> String {
    format!("{} · {}", finding.severity.name(), text::inline(&finding.category))
}

fn explanation(finding: &Finding) -> String {
    let remedy = finding.remediation.iter().filter(|remedy| !remedy.trim().is_empty());
    let remedy = remedy.map(|remedy| {
        let gap = if remedy.contains('\n') { "\n\n" } else { " " };
        format!("\n\n{}", text::contained(&format!("**Remedy:**{gap}{remedy}")))
    });
    format!("\n\n{}{}", text::contained(&finding.description), remedy.collect::<String>())
}
