//! Finding what Actions kept of earlier runs.

use futures_util::future::try_join_all;
use harness_model::pull::Artifact;
use harness_model::{Item, Project};
use jiff::Timestamp;
use serde::Deserialize;

use super::{GitHub, found};
use crate::Result;
use crate::common::{MAX_ARTIFACTS, is_named_for};
use crate::transport::pages::{self, Page};

/// GitHub filters by a whole name alone, so this many of the newest are looked through.
const LISTED: usize = 1000;

#[derive(Deserialize)]
struct Listed {
    id: u64,
    name: String,
    size_in_bytes: u64,
    expired: bool,
    created_at: Option<Timestamp>,
    workflow_run: Option<WorkflowRun>,
}

#[derive(Clone, Copy, Deserialize)]
struct WorkflowRun {
    id: u64,
    repository_id: Option<u64>,
    head_repository_id: Option<u64>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
}

impl GitHub {
    pub(super) async fn find_artifacts(
        &self,
        project: &Project,
        items: &[Item],
        since: Timestamp,
    ) -> Result<Vec<Artifact>> {
        let api = &self.reading(project);
        let fetch = |position| async move {
            let mut page: Page<Listed> =
                api.page("actions/artifacts", "/artifacts", 100, position).await?;
            page.items.retain(|it| it.created_at.is_none_or(|at| at >= since));
            page.next.take_if(|_| page.items.is_empty());
            Ok(page)
        };
        let listed = pages::first("the list of artifacts", LISTED, fetch).await?.into_iter();
        let ours = listed.filter_map(|it| {
            // A stranger's pull request can upload under any name.
            let run = it.workflow_run.filter(|run| run.head_repository_id == run.repository_id)?;
            (!it.expired && is_named_for(&it.name, items)).then_some((it, run.id))
        });
        let with_jobs = |(Listed { id, name, size_in_bytes, .. }, run)| async move {
            let jobs = api.list_in::<Job>(&format!("actions/runs/{run}/jobs"), "/jobs").await;
            let jobs = found(jobs)?.into_iter().flatten().map(|job| (job.id, job.name)).collect();
            Ok(Artifact { id, name, bytes: size_in_bytes, members_only: false, jobs })
        };
        let ours: Vec<(Listed, u64)> = ours.take(MAX_ARTIFACTS).collect();
        try_join_all(ours.into_iter().map(with_jobs)).await
    }
}
