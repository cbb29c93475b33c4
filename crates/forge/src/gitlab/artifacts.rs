//! Finding what the jobs of polls' child pipelines kept of earlier runs.

use futures_util::future::try_join_all;
use gitlab::api::projects::pipelines::{PipelineJobs, PipelineSource, Pipelines};
use harness_model::pull::Artifact;
use harness_model::{Item, Project};
use jiff::Timestamp;
use serde::Deserialize;

use super::GitLab;
use crate::common::{MAX_ARTIFACTS, found, is_named_for};
use crate::transport::pages;
use crate::{ForgeRead, Result};

/// Jobs cannot be found by name, so each of this many pipelines costs a request.
const LISTED: usize = 200;

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    /// Gone once it has expired.
    artifacts_file: Option<File>,
}

#[derive(Deserialize)]
struct File {
    size: u64,
}

impl GitLab {
    pub(super) async fn find_artifacts(
        &self,
        project: &Project,
        items: &[Item],
        since: Timestamp,
    ) -> Result<Vec<Artifact>> {
        // A merge request's own pipeline can take any name, but not the default branch.
        let call = on_project!(
            project,
            Pipelines,
            source(PipelineSource::ParentPipeline),
            name(Artifact::PIPELINE)
        )
        .with_each("ref", self.project(project).await?.default_branch)
        .with("updated_after", since);
        let fetch = |position| self.api.page::<Pipeline>(&call, 100, position);
        let pipelines = pages::first("the list of pipelines", LISTED, fetch).await?;
        let jobs = pipelines.into_iter().map(|Pipeline { id }| async move {
            found(self.api.list::<Job>(on_project!(project, PipelineJobs, pipeline(id))).await)
        });
        let jobs = try_join_all(jobs).await?.into_iter().flatten().flatten();
        let kept = jobs.filter(|job| is_named_for(&job.name, items)).filter_map(|job| {
            let (id, bytes, jobs) =
                (job.id, job.artifacts_file?.size, vec![(job.id, job.name.clone())]);
            // The CI file limits them to Developers.
            Some(Artifact { id, name: job.name, bytes, members_only: true, jobs })
        });
        Ok(kept.take(MAX_ARTIFACTS).collect())
    }
}
