//! The fix agent: answers a review with commits on the same pull request.

mod gather;
pub(crate) mod plan;
mod rounds;

use async_trait::async_trait;
use harness_model::agent::AgentDef;
use harness_model::change::{Category, Failure};
use harness_model::pull::Pull;

use crate::code::failure::{self, Reporter};
use crate::knobs::Knobs;
use crate::{Agent, Error, Gathered, Planner, Run, Work};

struct Fix {
    bot_cap: u64,
    human_cap: u64,
    /// After this many rounds, the agent is told to try something else.
    escalate_after: u64,
    reporter: Reporter,
    briefing: String,
}

pub(crate) fn build(def: &AgentDef, knobs: &mut Knobs) -> Box<dyn Agent> {
    Box::new(Fix {
        bot_cap: knobs.count("iteration_cap", "ITERATION_CAP").unwrap_or(5),
        human_cap: knobs.count("iteration_cap_human", "ITERATION_CAP_HUMAN").unwrap_or(10),
        escalate_after: knobs
            .count("strategy_escalation_threshold", "STRATEGY_ESCALATION_THRESHOLD")
            .unwrap_or(3),
        reporter: Reporter::new("/fs-fix", knobs),
        briefing: crate::code::briefing(def, knobs),
    })
}

impl Fix {
    /// Why the agent may not push to this pull request in this round. Asked before and after it works.
    async fn refusal(
        &self,
        run: Run<'_>,
        pull: &Pull,
        round: u64,
    ) -> Result<Option<Failure>, Error> {
        let (project, code) = run.code()?;
        if pull.fork != Some(false) {
            let detail =
                "The pull request comes from a fork, or the forge cannot say where it comes from.";
            return Ok(Some(Category::BranchNamespaceViolation.because(detail)));
        }
        let cap = if run.job.trigger.is_human() { self.human_cap } else { self.bot_cap };
        if round > cap {
            let Self { bot_cap, human_cap, .. } = self;
            return Ok(Some(Category::RoundCap.because(format!(
                "This would be round {round}. A review may start {bot_cap} rounds, and a person may go on to {human_cap}."
            ))));
        }
        let (info, unsigned) = futures_util::future::try_join(
            run.tracker()?.project(project),
            failure::unsigned(code, project, [&pull.head_branch, &pull.base_branch]),
        )
        .await?;
        if info.default_branch.as_ref() == Some(&pull.head_branch) {
            return Ok(Some(
                Category::BranchNamespaceViolation
                    .because("The pull request comes from the default branch."),
            ));
        }
        Ok(unsigned)
    }
}

#[async_trait]
impl Agent for Fix {
    async fn gather(&self, run: Run<'_>) -> Result<Gathered, Error> {
        gather::gather(self, run).await
    }

    async fn observe(&self, run: Run<'_>, work: Work) -> Result<Planner, Error> {
        Ok(self.reporter.planner(run, plan::observe(self, run, work).await?))
    }

    fn failure_comment(&self, run: Run<'_>, failure: &Failure) -> Option<String> {
        Some(self.reporter.comment(run, failure))
    }
}

fn trigger_source(run: Run<'_>) -> &'static str {
    if run.job.trigger.is_human() { "human" } else { "bot" }
}
