//! What scribe reads before the model starts.

use futures_util::try_join;
use harness_forge::Dialect;
use harness_model::plan::Plan;
use harness_model::tracker::{Part, Query, State};
use harness_model::{ItemKind, Project};
use jiff::SignedDuration;
use serde_json::json;

use super::sources::{self, Fetched, NoteQuery};
use super::{Scribe, privacy};
use crate::briefing::Briefing;
use crate::{Checkout, Error, Gathered, Run, render};

const BACKLOG: usize = 5_000;
const PULLS: usize = 100;
/// Issues come and go while the list is read.
const COUNT_SLACK: u64 = 5;

pub(super) async fn gather(
    run: Run<'_>,
    project: &Project,
    settings: &Scribe,
) -> Result<Gathered, Error> {
    let query = note_query(run, settings)?;
    let Fetched { notes, skipped } = sources::fetch(run.machine, &query).await?;
    if notes.is_empty() {
        let reason = format!(
            "no meeting notes were found{}",
            skipped.iter().map(|why| format!("; {why}")).collect::<String>()
        );
        return Ok(Gathered::Skip { reason, plan: Plan::new("skipped") });
    }

    let tracker = run.tracker()?;
    let list = |kind, state, limit| Query { state: Some(state), ..Query::newest(kind, limit) };
    let (open, closed) =
        (list(ItemKind::Issue, State::Open, BACKLOG), list(ItemKind::Issue, State::Closed, 50));
    let contents = sources::contents(run.machine)?;
    let repository = async {
        let Ok((repository, _)) = run.code() else { return Ok(Default::default()) };
        let contents = contents.as_ref().filter(|_| !repository.forge().is_local());
        let forges = contents.map_or(run.forges, |contents| contents);
        let pulls = async {
            if run.require_readable(Part::Pulls).await.is_err() {
                return Ok(Vec::new());
            }
            let open = list(ItemKind::Pull, State::Open, PULLS);
            forges.tracker(repository)?.search(repository, &open).await
        };
        let (pulls, docs) =
            futures_util::join!(pulls, forges.code(repository)?.folder(repository, "docs"));
        // The documents only help, and their folder may be too large to read.
        let pages = docs.unwrap_or_default().into_keys().filter(|path| path.ends_with(".md"));
        Ok((pulls?, pages.map(|path| format!("docs/{path}\n")).collect::<Vec<_>>()))
    };
    let (open, closed, info, (pulls, docs)) = try_join!(
        tracker.search(project, &open),
        tracker.search(project, &closed),
        tracker.project(project),
        repository
    )?;

    // A count that includes pull requests says nothing unless all of those are known.
    let total = match Dialect::of(project.forge()).counts_pulls_as_issues {
        true if pulls.len() == PULLS => None,
        true => info.open_issues.map(|all| all.saturating_sub(pulls.len() as u64)),
        false => info.open_issues,
    };
    let total = total.unwrap_or(open.len() as u64);
    let unseen = total.saturating_sub(open.len() as u64);
    let truncated = unseen > COUNT_SLACK || open.len() == BACKLOG;
    let cutoff = match query {
        NoteQuery::Drive { created_after, .. } => Some(created_after.strftime("%F").to_string()),
        NoteQuery::Paths(_) => None,
    };
    let metadata = json!({
        "cutoff_date": cutoff,
        "notes_url": notes[0].url,
        "repo": project.path(),
        "docs_downloaded": notes.len(),
        "docs_skipped": skipped,
        "backlog_issues": open.len(),
        "open_issue_total": total,
        "backlog_truncated": truncated,
        "closed_issues": closed.len(),
        "open_prs": pulls.len(),
        "repo_docs": docs.len(),
    });
    let mut brief = Briefing::new(format!("Record the latest meeting in {project}.\n"));
    brief.add("Metadata", "metadata.json", format!("{metadata}\n"), usize::MAX);
    for (index, note) in notes.iter().enumerate() {
        let [date, url] = [&note.date, &note.url].map(|known| known.as_deref().unwrap_or("none"));
        let text =
            render::untrusted(&format!("date={date:?} url={url:?}"), &privacy::scrub(&note.text));
        brief.add(
            "Notes",
            &format!("notes/{}.md", index + 1),
            text,
            if index == 0 { 32_000 } else { 0 },
        );
    }
    brief.add("Open issues", "backlog.md", render::list(&open, 500), 24_000);
    brief.add("Recently closed issues", "closed.md", render::list(&closed, 0), 4_000);
    brief.add("Open pull requests", "pulls.md", render::list(&pulls, 0), 4_000);
    brief.add("Documents", "docs.md", docs.concat(), 2_000);
    Ok(Gathered::Proceed(brief.context(Checkout::Nothing)))
}

fn note_query(run: Run<'_>, settings: &Scribe) -> Result<NoteQuery, Error> {
    match (&settings.paths[..], &settings.search) {
        ([_, ..], None) => Ok(NoteQuery::Paths(settings.paths.iter().map(Into::into).collect())),
        ([], Some(search)) => Ok(NoteQuery::Drive {
            names: [search].into_iter().chain(&settings.name_filter).cloned().collect(),
            created_after: run.job.started_at
                - SignedDuration::from_hours(settings.lookback_hours.into()),
        }),
        _ => Err(Error::Usage(
            "set either SCRIBE_NOTES (files or folders) or SCRIBE_SEARCH_QUERY (Google Drive)"
                .into(),
        )),
    }
}
