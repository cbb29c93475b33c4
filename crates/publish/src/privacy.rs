//! Private stays private: what a run reads may not be written anywhere with a wider audience.

use harness_forge::Readers;
use harness_model::job::Scope;
use harness_model::tracker::{ProjectInfo, Visibility};
use harness_model::{Error, Project};

/// Refuses to let text from `source` reach `sink`, unless the configuration names the source.
pub async fn require_flow(
    forges: &dyn Readers,
    scope: &Scope,
    source: &Project,
    sink: &Project,
) -> Result<(), Error> {
    if source.same_as(sink) || scope.may_publish(source.path()) {
        return Ok(());
    }
    let from = visibility(forges, source, ProjectInfo::as_source).await?;
    if from == Visibility::Public
        || from <= visibility(forges, sink, |info| info.visibility).await?
    {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{source} is more private than {sink}, so its content may not go there; to allow that, list \
         {source} under may_publish_from in config.yaml"
    )))
}

async fn visibility(
    forges: &dyn Readers,
    project: &Project,
    of: fn(&ProjectInfo) -> Visibility,
) -> Result<Visibility, Error> {
    if project.forge().is_always_private() {
        return Ok(Visibility::Private);
    }
    Ok(of(&forges.tracker(project)?.project(project).await?))
}
