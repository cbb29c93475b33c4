//! An agent with no planning function of its own: its result lists effects, within its grant.

mod context;
mod plan;
mod report;
mod result;
mod schema;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use harness_model::agent::AgentDef;
use harness_model::change::branch_prefix;
use harness_model::effect::EffectKind;
use harness_model::job::Job;
pub use schema::effects_schema;
use serde::Deserialize;
use serde_json::Value;

use crate::code::branch;
use crate::knobs::Knobs;
use crate::prioritize::BoardSetting;
use crate::{Agent, Error, Gathered, Planner, Pushing, Run, Work};
use result::{Asked, CustomResult};

struct Custom {
    board: Option<BoardSetting>,
    close_transition: Option<String>,
    /// For an agent that may push: what it is told of its checks.
    commits: Option<String>,
    /// With a schema of its own, the result is for a later step and may list no effects.
    own_schema: bool,
    report: Option<report::Report>,
}

pub(crate) fn build(def: &AgentDef, knobs: &mut Knobs) -> Box<dyn Agent> {
    let grants = |kind| def.grant.allows(kind);
    Box::new(Custom {
        board: grants(EffectKind::SetFields).then(|| BoardSetting::read(knobs)),
        close_transition: grants(EffectKind::Close)
            .then(|| knobs.text("close_transition", "JIRA_CLOSE_TRANSITION"))
            .flatten(),
        commits: grants(EffectKind::Push).then(|| crate::code::briefing(def, knobs)),
        own_schema: def.schema.is_some(),
        report: report::Report::read(def, knobs),
    })
}

impl Custom {
    fn parse(&self, result: &Value) -> Result<CustomResult, String> {
        if self.own_schema && result.get("effects").is_none() {
            let outcome = result.get("outcome").and_then(Value::as_str).map(str::to_owned);
            return Ok(CustomResult { outcome, effects: Vec::new() });
        }
        CustomResult::deserialize(result).map_err(|error| error.to_string())
    }
}

#[async_trait]
impl Agent for Custom {
    async fn gather(&self, run: Run<'_>) -> Result<Gathered, Error> {
        self.report.as_ref().map(|report| run.item(report.kind())).transpose()?;
        context::gather(run, self.commits.as_deref()).await
    }

    fn pushing(&self) -> Pushing {
        if self.commits.is_some() { Pushing::Maybe } else { Pushing::Never }
    }

    fn check_result(&self, _job: &Job, result: &Value) -> Result<(), String> {
        self.parse(result)?.check_ids()
    }

    async fn observe(&self, run: Run<'_>, work: Work) -> Result<Planner, Error> {
        let result = match &self.report {
            Some(report) => report.effects(run, &work).await?,
            None => self.parse(&work.result).map_err(Error::Failed)?,
        };
        let asks = |test: fn(&Asked) -> bool| result.effects.iter().any(|entry| test(&entry.asked));
        let mut state = plan::Observed::new(run.job.clone(), run.scope);
        state.board = self.board.as_ref().and_then(|board| board.of(run.job.target.project()));
        state.close_transition.clone_from(&self.close_transition);
        if let Some(item) = run.job.target.pull() {
            let (_, code) = run.code()?;
            state.pull = Some(code.pull(item).await?);
            if asks(|asked| matches!(asked, Asked::Review { .. })) {
                state.diff = Some(code.diff(item).await?);
            }
            if asks(|asked| matches!(asked, Asked::Reply { .. } | Asked::ResolveThread { .. })) {
                state.threads =
                    code.threads(item).await?.into_iter().map(|thread| thread.id).collect();
            }
        }
        if asks(|asked| {
            matches!(asked, Asked::Push {} | Asked::OpenPr { .. } | Asked::StartWorkflow { .. })
        }) {
            let (project, _) = run.code()?;
            state.default_branch =
                run.forges.tracker(project)?.project(project).await?.default_branch;
        }
        if asks(|asked| matches!(asked, Asked::Push {} | Asked::OpenPr { .. })) {
            state.change = work.changes.checked()?;
        }
        Ok(Box::new(move |created| plan::plan(&result, &state, created)))
    }
}

/// The branch on which an agent works when its target has none.
fn branch_for(job: &Job, scope: &harness_model::job::Scope) -> String {
    branch::name(&branch_prefix(job, scope), &job.agent)
}
