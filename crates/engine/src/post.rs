//! The post phase: plan, guard, apply. Everything that the agent left is treated as hostile.

use std::collections::BTreeSet;

use futures_util::join;
use harness_forge::{ForgeError, Readers};
use harness_model::change::{Category, Changes};
use harness_model::effect::{Effect, EffectKind, Link};
use harness_model::grant::Grant;
use harness_model::guard::{Approved, ApprovedStep, Guard};
use harness_model::marker::FAILURE_KEY;
use harness_model::plan::{Creation, Creations, Plan, Step, Subject};
use harness_publish::steps::{Applied, Applier};
use harness_stock::{Planner, Work};

use crate::changes::{self, Pushed};
use crate::run::Worked;
use crate::{EffectRecord, Error, Progress, Run, Status, notify, privacy};

/// The outcomes by which a planning function says that there was nothing to do, or that the work
/// was overtaken.
const NO_CHANGE: &str = "no-change";
const SKIPPED: &str = "skipped";

/// How far applying a plan got.
pub(crate) enum Carried {
    Whole(Plan),
    /// Another run pushed the same work first.
    Overtaken,
}

impl Run<'_> {
    pub(crate) async fn post(&mut self, worked: Worked) -> Result<(), Error> {
        let result = match worked {
            Worked::Result(result) => result,
            Worked::Skipped { reason, plan } => return self.skip(reason, plan).await,
        };
        // The agent took its time, so nothing read before it still counts.
        self.host.forges.forget();
        if self.def.stock.is_some() || !self.has_post_script() {
            self.plan_and_apply(result.clone()).await?;
            if matches!(self.report.status, Status::Failed | Status::Skipped) {
                return Ok(());
            }
        }
        self.post_script(&result).await
    }

    async fn plan_and_apply(&mut self, result: serde_json::Value) -> Result<(), Error> {
        let work = Work { result, changes: self.checked_changes().await? };
        let (planner, ()) = join!(self.agent.observe(self.view(), work), self.read_thread_ahead());
        let grant = self.def.grant.clone();
        let Carried::Whole(plan) = self.carry_out(&planner?, &grant).await? else {
            return self.overtaken().await;
        };
        self.report.status = match &plan.failure {
            Some(_) => Status::Failed,
            None if plan.outcome == SKIPPED => Status::Skipped,
            None if self.dry_run => Status::Planned,
            None if plan.outcome == NO_CHANGE || self.report.effects.is_empty() => Status::NoChange,
            None => Status::Done,
        };
        if plan.failure.is_none() && !self.dry_run {
            let applier = Applier::new(&self.host.writers, &self.job, self.ctx.scope.namespace);
            if let Err(error) = applier.retract_failure().await {
                self.warn(&format!("could not remove the earlier report of a failure: {error}"));
            }
        }
        let why = plan.steps.iter().find_map(|step| match &step.effect {
            Effect::Noop { reason } => Some(reason.clone()),
            _ => None,
        });
        self.report.reason = plan.failure.or(why).or_else(|| Some(plan.outcome.clone()));
        self.report.outcome = Some(plan.outcome);
        Ok(())
    }

    pub(crate) async fn checked_changes(&mut self) -> Result<Changes, Error> {
        if !self.commits() || !changes::present(self.dir.path()) {
            return Ok(Changes::None);
        }
        let repository = self.ctx.require_repository().await?;
        // The checks install packages too, and `apply` has had no agent phase to open their hosts.
        repository.open_package_hosts(&mut self.def.policy, &self.host.env).await?;
        Ok(changes::check(&self.bench(repository)).await)
    }

    /// Nearly every plan comments, so its markers are fetched along with the agent's own reads.
    async fn read_thread_ahead(&self) {
        if let (Some(item), Ok(tracker)) =
            (self.job.target.item(), self.host.forges.tracker(self.job.target.project()))
        {
            tracker.comments(item).await.ok();
        }
    }

    /// Applies a plan, or in a dry run records it. It is made and guarded again after each
    /// creation, so that later text can name what now exists.
    pub(crate) async fn carry_out(
        &mut self,
        planner: &Planner,
        grant: &Grant,
    ) -> Result<Carried, Error> {
        let (host, job, receipts) = (self.host, self.job.clone(), self.receipts.clone());
        let mut applier =
            Applier::new(&host.writers, &job, self.ctx.scope.namespace).witnessed_by(&*receipts);
        let mut created = Creations::new();
        let mut plan = self.approve(planner, grant, &created)?;
        for note in applier.check(&plan).await? {
            self.warn(&note);
        }
        let mut done = BTreeSet::new();
        for step in plan.steps() {
            match self.may_write(step).await {
                Ok(()) => {}
                Err(refusal) if step.optional => {
                    self.warn(&refusal.to_string());
                    created.insert(step.key.clone(), Creation::Failed);
                    done.insert(step.key.clone());
                }
                Err(refusal) => return Err(Error::failed(refusal)),
            }
        }
        let finished = applier.finished(&plan).await?;
        for step in &plan.steps()[..finished] {
            if !self.dry_run {
                applier.remove_twins(step).await?;
            }
            if creates(step) {
                created.insert(step.key.clone(), creation(&applier.recall(step).await?));
            }
            done.insert(step.key.clone());
        }
        done.extend(applier.finished_after(&plan.steps()[finished..]).await?);
        if !created.is_empty() {
            plan = self.approve(planner, grant, &created)?;
        }

        while let Some(step) = plan.steps().iter().find(|step| !done.contains(&step.key)) {
            done.insert(step.key.clone());
            if let (Effect::Notify { text, links }, true) = (&step.effect, self.notifies) {
                self.notify(&plan, step, text, links).await;
                continue;
            }
            if self.dry_run {
                self.report.effects.push(EffectRecord {
                    step: (**step).clone(),
                    url: None,
                    created: None,
                });
                continue;
            }
            if host.is_stopping() && step.key != FAILURE_KEY {
                return Err(Error::stopped());
            }
            let Some(applied) = self.perform(&mut applier, step, &created).await? else {
                return Ok(Carried::Overtaken);
            };
            if creates(step) {
                created.insert(step.key.clone(), creation(&applied));
                plan = self.approve(planner, grant, &created)?;
            }
        }
        Ok(Carried::Whole(plan.plan().clone()))
    }

    /// A notice carries no marker, so it is not sent when an earlier `apply` made all the writes,
    /// or sent it and nothing has been written since.
    async fn notify(&mut self, plan: &Approved, step: &Step, text: &str, links: &[Link]) {
        let writes = |step: &ApprovedStep| {
            !matches!(step.effect.kind(), EffectKind::Noop | EffectKind::Notify)
        };
        let idle = self.report.effects.is_empty();
        if idle && plan.steps().iter().any(writes)
            || (idle || self.dry_run) && self.receipts.records(step)
        {
            return;
        }
        self.receipts.before(step);
        let sent = notify::send(self.host, text, links).await;
        self.receipts.after(step, sent.is_ok(), None);
        match sent {
            Ok(()) => self.report.effects.push(EffectRecord {
                step: step.clone(),
                url: None,
                created: None,
            }),
            Err(why) => self.warn(&format!("the notice was not sent: {why}")),
        }
    }

    fn approve(
        &mut self,
        planner: &Planner,
        grant: &Grant,
        created: &Creations,
    ) -> Result<Approved, Error> {
        let plan = planner(created).map_err(Error::failed)?;
        plan.warnings.iter().for_each(|warning| self.warn(warning));
        let guard = Guard {
            grant,
            job: &self.job,
            scope: &self.ctx.scope,
            masker: &self.host.masker,
            stock: self.def.stock.is_some(),
        };
        guard.approve(plan).map_err(Error::failed)
    }

    async fn may_write(&self, step: &ApprovedStep) -> Result<(), Error> {
        let sink = match &step.on {
            Subject::Item(item) => &item.project,
            Subject::Project(project) => project,
            Subject::Created(_) => return Ok(()),
        };
        let scope = &self.ctx.scope;
        for source in std::iter::once(self.job.target.project()).chain(&scope.code) {
            privacy::require_flow(self.host, scope, source, sink).await?;
        }
        Ok(())
    }

    /// `None` if another run has overtaken this one.
    async fn perform(
        &mut self,
        applier: &mut Applier<'_>,
        step: &ApprovedStep,
        created: &Creations,
    ) -> Result<Option<Applied>, Error> {
        let mut named = (**step).clone();
        if let Subject::Created(key) = &step.on
            && let Some(Creation::Made { item, .. }) = created.get(key)
        {
            named.on = item.into();
        }
        self.receipts.before(&named);
        let applied = match &step.effect {
            Effect::Push { paths, .. } => {
                let repository = self.ctx.require_repository().await?;
                let has_workflow = paths.iter().any(|path| path.starts_with(".github/workflows/"));
                let remote = match applier.push_remote(step).await {
                    Err(ForgeError::Forbidden(_)) if has_workflow => {
                        return Err(Category::PushWorkflowPermission.because("").into());
                    }
                    remote => remote?,
                };
                match changes::push(&repository.source, step, remote).await? {
                    Pushed::Lost => {
                        self.receipts.after(&named, false, None);
                        return Ok(None);
                    }
                    pushed => Ok(Applied {
                        changed: matches!(pushed, Pushed::Done),
                        ..Applied::default()
                    }),
                }
            }
            _ => applier.apply(step, created).await,
        };
        let applied = match applied {
            Ok(applied) => applied,
            // A later apply must get to finish, and would skip this step once a comment follows it.
            Err(error) if error.may_pass() => return Err(error.into()),
            Err(error) if step.optional || step.may_be_denied && is_denial(&error) => {
                self.warn(&format!("{} on {} failed: {error}", step.effect.kind(), named.on));
                Applied::default()
            }
            Err(error) if step.effect.kind() == EffectKind::OpenPr => {
                return Err(Category::PrCreationFailed.because(error.to_string()).into());
            }
            Err(error) => return Err(error.into()),
        };
        let url = applied.url.clone().filter(|url| !url.is_empty());
        self.receipts.after(&named, applied.changed, url.as_deref());
        if applied.changed {
            let record = EffectRecord { step: named, url, created: applied.item.clone() };
            self.host.progress(&self.job.agent, Progress::Wrote(&record));
            self.report.effects.push(record);
        }
        Ok(Some(applied))
    }

    fn has_post_script(&self) -> bool {
        self.def.hooks.as_ref().is_some_and(|hooks| hooks.post.is_some())
    }

    /// Whether anything takes up the agent's commits.
    pub(crate) fn commits(&self) -> bool {
        self.pushes() || self.has_post_script() && !self.def.readonly_repo
    }

    pub(crate) fn pushes(&self) -> bool {
        self.def.grant.0.contains_key(&EffectKind::Push)
    }
}

fn is_denial(error: &ForgeError) -> bool {
    matches!(error, ForgeError::Unauthorised(_) | ForgeError::Forbidden(_))
}

fn creates(step: &ApprovedStep) -> bool {
    matches!(step.effect.kind(), EffectKind::CreateIssue | EffectKind::OpenPr)
}

fn creation(applied: &Applied) -> Creation {
    match (&applied.item, &applied.url) {
        (Some(item), Some(url)) => Creation::Made { item: item.clone(), url: url.clone() },
        _ => Creation::Failed,
    }
}
