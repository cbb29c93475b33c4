//! Telling a person why their command started nothing.

use harness_model::effect::Effect;
use harness_model::event::Event;
use harness_model::flow::Rule;
use harness_model::job::{Cause, Trigger};
use harness_model::plan::Plan;
use harness_model::{Target, text};

use super::judge::{DEALT_WITH, GONE};
use super::{Match, Router};
use crate::Error;
use crate::flow::writes;

impl Router<'_> {
    /// Someone below the rule's level gets no answer, so that strangers cannot make us write.
    pub(super) async fn refusal(
        &self,
        rule: &Rule,
        event: &Event,
        why: &str,
    ) -> Result<Option<Match>, Error> {
        let (Some(_), Some(remark), Some(subject)) =
            (&rule.when.command, event.remark(), &event.subject)
        else {
            return Ok(None);
        };
        let authority = self.level(&event.actor).await?;
        if authority < rule.gate.permission || [DEALT_WITH, GONE].contains(&why) {
            return Ok(None);
        }
        let trigger = Trigger { cause: Cause::Command, authority, ..Trigger::by_hand(None) };
        let target = Target::Item(subject.item.clone());
        let job = self.job(rule, target, trigger, &format!("refused {}", remark.id));
        let ticket = self.ticket(job, Some(rule), 0, false).await?;
        Ok(Some(Match {
            title: format!("{} (refused)", ticket.title),
            // In the agent's own queue it could displace a run that is waiting.
            group: ticket.artifact.clone(),
            refusal: Some(why.to_owned()),
            ..ticket
        }))
    }

    pub(super) async fn explain(&self, refusals: &[Match]) -> Result<(), Error> {
        for Match { job, refusal, .. } in refusals {
            let Some((item, why)) = job.target.item().zip(refusal.as_deref()) else { continue };
            let body = format!("The {} run did not start: {}.", job.agent, text::inline(why));
            let plan = Plan::only("refused", item, Effect::comment(body));
            writes::post(self.ctx, job, plan, false).await?;
        }
        Ok(())
    }
}
