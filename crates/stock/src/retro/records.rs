//! The records of earlier runs on the same work: from CI's artifacts, and from this machine.

use futures_util::{StreamExt, stream};
use harness_model::pull::Artifact;
use harness_model::tracker::{Issue, Visibility};
use harness_model::{Item, text};
use harness_record::earlier::{self, EarlierRun};

use crate::briefing::Briefing;
use crate::{Error, Run, render};

const MAX_RUNS: usize = 50;
const MAX_ARCHIVE_BYTES: u64 = 32 << 20;
const ARCHIVES_AT_ONCE: usize = 4;
const MAX_LINE_BYTES: usize = 1_000;

/// Adds a list of the runs on `work`, and a file for each. One that cannot be read stops nothing.
pub(super) async fn add(run: Run<'_>, work: &[Issue], brief: &mut Briefing) -> Result<(), Error> {
    let (project, code) = run.code()?;
    let items: Vec<Item> = work.iter().map(|issue| issue.item.clone()).collect();
    let since = work.iter().map(|issue| issue.created_at).min().unwrap_or_default();
    // A record holds more than its run wrote, so it goes to no wider audience than it has.
    let may_tell = run.scope.may_publish(project.path())
        || run.tracker()?.project(project).await?.visibility == Visibility::Private;
    let mut lines = Vec::new();
    let artifacts = code.artifacts(project, &items, since).await.unwrap_or_else(|error| {
        lines.push(format!("CI's artifacts could not be listed: {error}"));
        Vec::new()
    });
    let read = |artifact: Artifact| async move {
        let runs = if artifact.members_only && !may_tell {
            Err(format!(
                "it is for members, and {project} is neither private nor under may_publish_from"
            ))
        } else if artifact.bytes > MAX_ARCHIVE_BYTES {
            Err(format!("it is over the limit of {} MiB", MAX_ARCHIVE_BYTES >> 20))
        } else {
            let zip = code.archive(project, artifact.id).await.map_err(|error| error.to_string());
            zip.and_then(|zip| earlier::in_archive(run.machine.env, &zip))
        };
        (artifact, runs)
    };
    let mut runs = if may_tell {
        earlier::on_this_machine(run.machine.env, run.forges.servers(), &items)
    } else {
        Vec::new()
    };
    let mut archives = stream::iter(artifacts).map(read).buffered(ARCHIVES_AT_ONCE);
    while let Some((Artifact { name, jobs, .. }, held)) = archives.next().await {
        let jobs: Vec<_> = jobs.iter().map(|(id, name)| format!("job {id} ({name})")).collect();
        let state = match &held {
            Ok(held) => format!("{} runs read", held.len()),
            Err(why) => format!("not read, as {why}"),
        };
        lines.push(format!("Artifact {name}: {state}. Logs: {}", jobs.join(", ")));
        for earlier in held.into_iter().flatten() {
            let is_new = runs.iter().all(|known| known.job.run != earlier.job.run);
            if is_new && runs.len() < MAX_RUNS && earlier.job.target.project().same_as(project) {
                runs.push(earlier);
            }
        }
    }
    runs.sort_by_key(|earlier| earlier.job.started_at);
    for (index, EarlierRun { job, figures, story }) in runs.into_iter().enumerate() {
        let (file, at) = (format!("runs/{}.md", index + 1), job.started_at.strftime("%F %R"));
        lines.push(format!(
            "{file}: {} on {} at {at}, run {}: {figures}",
            job.agent, job.target, job.run
        ));
        brief.file(file, render::untrusted("by=\"an earlier run\"", &story));
    }
    let list: String =
        lines.iter().map(|line| text::shorten(line, MAX_LINE_BYTES) + "\n").collect();
    let list = if list.is_empty() { list } else { render::untrusted("by=\"CI\"", &list) };
    brief.add("Records of earlier runs", "runs.md", list, 6_000);
    Ok(())
}
