//! `harness labels sync`.

use std::sync::Arc;

use harness_forge::Readers;
use harness_model::effect::Effect;
use harness_model::job::Trigger;
use harness_model::plan::Plan;
use harness_model::tracker::Label;
use harness_model::{Error, Target, labels};

use harness_model::guard::Supervisor;
use harness_publish::Written;

use super::by_hand::{self, Named};
use crate::context::{Needs, ProjectContext};
use crate::host::Host;
use crate::options::Options;
use crate::run::new_job;
use crate::supervisor;

/// Creates the stock labels that a project lacks, and brings those of flows.yml up to date.
pub async fn sync_labels(
    host: &Arc<Host>,
    named: Option<Named>,
    options: &Options,
) -> Result<Vec<Written>, Error> {
    let project = &by_hand::target(host, named, options).await?.project().clone();
    let target = Target::Project(project.clone());
    let ctx = ProjectContext::open(host, &target, options, Needs::ConfigOnly).await?;
    let present = host.forges.tracker(project)?.labels(project).await?;
    let existing =
        |label: &Label| present.iter().find(|other| labels::same(&other.name, &label.name));
    let switches = [labels::fix(ctx.scope.namespace), labels::no_fix(ctx.scope.namespace)];
    let stock = labels::stock().chain(switches.iter().map(|name| labels::definition(name)));
    let mut wanted: Vec<Label> = stock.filter(|label| existing(label).is_none()).collect();
    for declared in ctx.config.flows()?.labels {
        wanted.retain(|label| !labels::same(&label.name, &declared.name));
        let now = existing(&declared);
        let kept = now.cloned().unwrap_or_else(|| labels::definition(&declared.name));
        let color = declared.color.filter(|color| {
            !kept.color.as_ref().is_some_and(|old| old.eq_ignore_ascii_case(color))
        });
        let label = Label {
            color: color.or(kept.color),
            description: declared.description.or(kept.description),
            ..kept
        };
        if now != Some(&label) {
            wanted.push(label);
        }
    }
    let mut plan = Plan::default();
    for label in wanted {
        plan.push(label.name.clone(), project, Effect::DefineLabel { label });
    }
    let job = new_job("labels", target, Trigger::by_hand(None));
    supervisor::write(&ctx, &job, (Supervisor::Labels, plan), options.mode).await
}
