//! Retro: looks back over a finished piece of work, and proposes how the next could go better.

mod context;
mod plan;
mod records;

use async_trait::async_trait;
use harness_model::agent::AgentDef;
use harness_model::guard::authority_to_add;
use harness_model::job::Job;
use harness_model::{Item, labels};
use serde::Deserialize;
use serde_json::Value;

use crate::knobs::Knobs;
use crate::traits::{Stock, Traits};
use crate::{Agent, Error, Gathered, Planner, Run, Work};
use plan::RetroResult;

struct Retro;

pub(crate) const STOCK: Stock = Stock { name: "retro", build, traits: Traits::NONE };

fn build(_def: &AgentDef, _knobs: &mut Knobs) -> Box<dyn Agent> {
    Box::new(Retro)
}

#[async_trait]
impl Agent for Retro {
    async fn gather(&self, run: Run<'_>) -> Result<Gathered, Error> {
        context::gather(run, origin(run)?).await
    }

    fn check_result(&self, job: &Job, result: &Value) -> Result<(), String> {
        let result = RetroResult::deserialize(result).map_err(|error| error.to_string())?;
        result.targets(job.target.project()).map(drop)
    }

    async fn observe(&self, run: Run<'_>, work: Work) -> Result<Planner, Error> {
        let (origin, result) = (origin(run)?.clone(), work.parse::<RetroResult>()?);
        let state = plan::Observed {
            targets: result.targets(&origin.project).map_err(Error::Failed)?,
            origin_url: run.forges.servers().item_url(&origin),
            origin,
            allow_targets: run.scope.allow_targets.clone(),
            may_start_triage: run.job.trigger.authority
                >= authority_to_add(labels::READY_FOR_TRIAGE),
        };
        Ok(Box::new(move |created| Ok(plan::plan(&result, &state, created))))
    }
}

fn origin(run: Run<'_>) -> Result<&Item, Error> {
    let Job { agent, target, .. } = run.job;
    let in_repository =
        |item: &&Item| run.scope.code.iter().any(|code| code.same_as(&item.project));
    target.item().filter(in_repository).ok_or_else(|| {
        Error::Usage(format!(
            "{agent} works on a repository's issue or pull request, not on {target}"
        ))
    })
}
