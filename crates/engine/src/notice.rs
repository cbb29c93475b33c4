//! The comments that the supervisor posts in its own voice: a skip, or a failure.

use harness_model::effect::{Effect, EffectKind};
use harness_model::grant::{Allowance, Grant};
use harness_model::job::Cause;
use harness_model::marker::FAILURE_KEY;
use harness_model::plan::Plan;
use harness_model::text;
use harness_stock::fixed;

use crate::{Error, Run, Status};

const MAX_CAUSE_BYTES: usize = 4_000;

impl Run<'_> {
    pub(crate) async fn skip(&mut self, reason: String, plan: Plan) -> Result<(), Error> {
        let explained = plan.steps.iter().any(|step| step.effect.kind() == EffectKind::Comment);
        let grant = self.def.grant.clone();
        let refusal = plan.failure.clone();
        self.report.outcome = Some(plan.outcome.clone()).filter(|outcome| !outcome.is_empty());
        self.carry_out(&fixed(plan), &grant).await?;
        if refusal.is_some() {
            (self.report.status, self.report.reason) = (Status::Failed, refusal);
            return Ok(());
        }
        if !explained && self.job.trigger.cause == Cause::Command {
            let body =
                format!("The {} agent did not run: {}.", self.job.agent, text::inline(&reason));
            self.say("skipped", body).await?;
        }
        (self.report.status, self.report.reason) = (Status::Skipped, Some(reason));
        Ok(())
    }

    /// On a pull request the other run may have had another task, so whoever asked is told.
    pub(crate) async fn overtaken(&mut self) -> Result<(), Error> {
        if self.job.target.pull().is_some() && self.job.trigger.cause == Cause::Command {
            let body = "Another run pushed to this branch first, so these commits were not pushed. \
                If something is still missing, give the command again.";
            self.say("skipped", body.to_owned()).await?;
        }
        (self.report.status, self.report.reason) =
            (Status::Skipped, Some("another run got there first".to_owned()));
        Ok(())
    }

    /// Leaves the run's one comment about its failure. If that fails too, the log still has the cause.
    pub(crate) async fn report_failure(&mut self, error: &Error) {
        // Someone at a terminal sees their own mistake there.
        let misused_by_hand =
            matches!(error, Error::Usage(_)) && self.job.trigger.cause == Cause::ByHand;
        if self.dry_run || misused_by_hand {
            return;
        }
        self.host.forges.forget();
        let body = self.agent.failure_comment(self.view(), &error.as_failure());
        if let Err(second) =
            self.say(FAILURE_KEY, body.unwrap_or_else(|| self.failure_comment(error))).await
        {
            self.warn(&format!("could not report the failure on the forge: {second}"));
        }
    }

    fn failure_comment(&self, error: &Error) -> String {
        let (agent, cause) = (&self.job.agent, error.to_string());
        let cause = text::fenced("text", text::truncate(&cause, MAX_CAUSE_BYTES));
        let retry = match &self.def.stock {
            Some(_) => format!("comment `/fs-{agent}`"),
            None => "start it again".to_owned(),
        };
        let next = match error {
            Error::Usage(_) => format!("A maintainer needs to correct the set-up, then {retry}."),
            Error::Failed(_) => format!("To try again, {retry}."),
        };
        let link = self
            .view()
            .link
            .map(|link| format!(" [The run's log]({link}) has more."))
            .unwrap_or_default();
        format!(
            "**The {agent} run failed**, so no {agent} was completed.\n\n{cause}\n\n{next}{link}"
        )
    }

    /// Posts under a grant of its own, since an agent that may not comment can still fail.
    async fn say(&mut self, key: &str, body: String) -> Result<(), Error> {
        let Some(item) = self.job.target.item() else { return Ok(()) };
        let plan = Plan::only(key, item, Effect::comment(body));
        let grant = Grant([(EffectKind::Comment, Allowance::default())].into());
        self.carry_out(&fixed(plan), &grant).await.map(drop)
    }
}
