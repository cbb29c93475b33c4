//! Whether the authority that began a run still covers an issue's text.

use harness_model::tracker::{Happened, Issue, Permission, User};
use jiff::Timestamp;

use crate::{Error, Run};

/// Someone below `level` who changed the issue's title or description after the run was authorised.
pub(crate) async fn edited_below(
    run: Run<'_>,
    issue: &Issue,
    level: Permission,
) -> Result<Option<User>, Error> {
    let authorised = run.job.trigger.authorised_at.unwrap_or(run.job.started_at);
    // Forges count whole seconds, so an edit in the same second may have come later.
    let since = |at: Timestamp| at.as_second() >= authorised.as_second();
    if !since(issue.updated_at) {
        return Ok(None);
    }
    let tracker = run.tracker()?;
    let mut cleared: Vec<User> = Vec::new();
    for entry in tracker.history(&issue.item).await? {
        let edit = matches!(entry.what, Happened::Renamed(_) | Happened::BodyEdited);
        if !edit || !since(entry.at) || cleared.contains(&entry.actor) {
            continue;
        }
        match tracker.permission(&issue.item.project, &entry.actor).await {
            Ok(permission) if permission >= level => cleared.push(entry.actor),
            // A failed lookup denies.
            _ => return Ok(Some(entry.actor)),
        }
    }
    Ok(None)
}
