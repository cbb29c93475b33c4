//! The step executor: which step starts when, and what follows a failure.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use harness_forge::Readers;
use harness_model::effect::Effect;
use harness_model::flow::{Action, OnFailure};
use harness_model::job::{Job, Pins};
use harness_model::marker::FAILURE_KEY;
use harness_model::plan::Plan;
use harness_model::text;
use harness_publish::steps::Applier;
use harness_stock::render;

use super::state::{self, Ended, Folder, How, State};
use super::step::{Input, Output};
use super::{Flow, Ran, writes};
use crate::run_dir::RunDir;
use crate::{Error, Progress, Report, Status, changes};

const MAX_DELAY: Duration = Duration::from_mins(10);
const MAX_QUOTED_BYTES: usize = 4_000;

pub(super) struct Executor<'a> {
    flow: &'a Flow<'a>,
    dir: RunDir,
    state: State,
    /// Only writes are made; what needs a sandbox is taken from the directory. It holds the pins
    /// that the directory must agree with.
    replay: Option<Pins>,
    settled: Vec<bool>,
    running: Vec<bool>,
    retries: Vec<u32>,
    /// Steps that found fault with the code, and wait for it to be mended.
    rejected: Vec<(usize, String)>,
    /// Set once no further step may start.
    stop: Option<Output>,
    ran: Ran,
}

impl<'a> Executor<'a> {
    pub(super) fn new(flow: &'a Flow<'a>, dir: RunDir, state: State, replay: Option<Pins>) -> Self {
        let steps = &flow.routine.steps;
        let how =
            |step: &harness_model::flow::Step| state.steps.get(&step.id).map(|ended| ended.how);
        let over = |step| matches!(how(step), Some(How::Done | How::PassedOver));
        // The scripts' checkout went with the last process, and they alone can make it again.
        let needs_checkout = steps.iter().any(|step| {
            !over(step) && (step.in_checkout || matches!(step.action, Action::Ask { .. }))
        });
        let settled = steps.iter().map(|step| over(step) && !(step.in_checkout && needs_checkout));
        let settled = settled.collect();
        let (running, retries) = (vec![false; steps.len()], vec![0; steps.len()]);
        let (rejected, stop, ran) = Default::default();
        Self { flow, dir, state, replay, settled, running, retries, rejected, stop, ran }
    }

    pub(super) async fn run(mut self) -> Ran {
        let (flow, started) = (self.flow, Instant::now());
        if self.replay.is_none() {
            self.reopen_faulted();
        }
        let mut pending = FuturesUnordered::new();
        loop {
            while let Some(index) = self.next_ready() {
                self.running[index] = true;
                let (folder, work) = self.start(index);
                pending.push(async move {
                    (folder, work.await.unwrap_or_else(|error| Output::failed(&error)))
                });
            }
            match pending.next().await {
                Some((folder, output)) => self.finish(folder, output),
                None if self.stop.is_none() && !self.rejected.is_empty() => self.iterate(),
                None => break,
            }
            if let Err(error) = self.dir.write_json(state::FILE, &self.state) {
                self.stop.get_or_insert(Output::failed(&error));
            }
        }
        self.conclude().await;
        let report = &mut self.ran.report;
        report.agent = Some(flow.routine.name.clone());
        report.target = Some(flow.ctx.host.forges.servers().target_url(&self.state.job.target));
        report.run_dir = Some(self.dir.path().to_owned());
        report.timings.total_ms = crate::run::millis(started);
        self.ran
    }

    /// Steps that add to the chain of commits take turns; all others run side by side.
    fn next_ready(&self) -> Option<usize> {
        let steps = &self.flow.routine.steps;
        let chain_busy =
            (0..steps.len()).any(|index| self.running[index] && self.flow.chained(index));
        (0..steps.len()).filter(|_| self.stop.is_none() && self.rejected.is_empty()).find(
            |&index| {
                !(self.settled[index]
                    || self.running[index]
                    || (chain_busy && self.flow.chained(index)))
                    && self.follows_settled(index)
            },
        )
    }

    /// Parents are not enough: in a directory that is applied, a done step may follow a planned one.
    fn follows_settled(&self, index: usize) -> bool {
        let ancestors = self.flow.routine.ancestors(index);
        ancestors.iter().zip(&self.settled).all(|(ancestor, settled)| !ancestor || *settled)
    }

    fn path(&self, Folder(number, step): Folder) -> PathBuf {
        let id = self.flow.routine.steps.get(step).map_or("", |step| &step.id);
        self.dir.path().join(format!("{number:02}-{id}"))
    }

    fn ended(&self, index: usize) -> Option<&Ended> {
        self.state.steps.get(&self.flow.routine.steps[index].id)
    }

    fn start(
        &mut self,
        index: usize,
    ) -> (Folder, impl Future<Output = Result<Output, Error>> + use<'a>) {
        let (flow, step) = (self.flow, &self.flow.routine.steps[index]);
        let earlier = self.ended(index).cloned();
        let replaying = self.replay.is_some();
        // An agent's result that is already paid for is applied, not asked for again.
        let stored = earlier.as_ref().filter(|ended| {
            matches!(step.action, Action::Agent { .. })
                && (ended.how == How::Planned || (replaying && !flow.chained(index)))
        });
        let stored = stored.map(|ended| Folder(ended.folder.0, index));
        let folder = stored.unwrap_or_else(|| {
            self.state.begun = self.state.begun.saturating_add(1);
            Folder(self.state.begun, index)
        });
        let mut input = self.input(index, self.path(folder));
        let pins = self.replay.clone().unwrap_or_default();
        let delay = match self.retries[index] {
            tries @ 1.. if earlier.as_ref().is_some_and(|ended| ended.how == How::Failed) => {
                step.retry_delay.saturating_mul(2_u32.saturating_pow(tries - 1)).min(MAX_DELAY)
            }
            _ => Duration::ZERO,
        };
        let work = async move {
            let host = &flow.ctx.host;
            tokio::select! {
                biased;
                () = host.stopping() => return Err(Error::stopped()),
                () = tokio::time::sleep(delay) => host.forges.forget(),
            }
            if stored.is_some() {
                input.job.pins = pins;
                return Ok(Output::concluded(
                    crate::apply(host, &input.dir, flow.options, Some(&input.job)).await,
                ));
            }
            match earlier {
                _ if !(replaying && step.action.needs_sandbox()) => flow.perform(input).await,
                Some(Ended { how: How::Planned, .. }) => Ok(Output::of(Status::Skipped)),
                Some(failed) => Err(Error::failed(failed.reason)),
                None => Err(Error::failed("the flow was stopped before this step; run it again")),
            }
        };
        (folder, work)
    }

    fn input(&self, index: usize, dir: PathBuf) -> Input {
        let (routine, state) = (self.flow.routine, &self.state);
        let step = &routine.steps[index];
        let on_chain = routine.is_published(index) || matches!(step.action, Action::OpenPr);
        let (agent, own_run) = match &step.action {
            Action::Agent { name, .. } => (name.clone(), !self.flow.chained(index)),
            _ => (routine.name.clone(), false),
        };
        let pins =
            if on_chain && !own_run { state.job.pins.clone() } else { self.flow.first_pins() };
        let mut job =
            Job { run: format!("{}-{}", state.job.run, step.id), agent, pins, ..state.job.clone() };
        let own = step.action.brief().and_then(|brief| brief.instruction.as_ref());
        let parts = [job.trigger.instruction.as_ref(), own, state.feedback.get(&step.id)];
        let parts: Vec<&str> = parts.into_iter().flatten().map(String::as_str).collect();
        job.trigger.instruction = (!parts.is_empty()).then(|| parts.join("\n\n"));

        let judge = match step.action {
            Action::OnOutcome { of, .. } => Some(of),
            Action::OpenPr => routine.author_for(index),
            Action::Commands { .. } => routine.nearest(index, |action| action.brief().is_some()),
            _ => None,
        };
        let judged = judge.and_then(|judge| self.ended(judge));
        let ancestors = routine.ancestors(index);
        let author = (0..index).rev().find_map(|earlier| {
            let held = matches!(routine.steps[earlier].action, Action::Agent { .. })
                && self.flow.chained(earlier);
            let ended = self
                .ended(earlier)
                .filter(|ended| held && ancestors[earlier] && ended.how == How::Done)?;
            Some((earlier, self.path(ended.folder)))
        });
        let earlier = (0..index).filter(|&earlier| ancestors[earlier]).filter_map(|earlier| {
            let ended = self.ended(earlier).filter(|ended| ended.how == How::Done)?;
            Some((routine.steps[earlier].id.clone(), self.path(ended.folder)))
        });
        let quoted = routine.steps.iter().filter(|step| step.quoted).filter_map(|step| {
            let Ended { verdict, reason, .. } =
                state.steps.get(&step.id).filter(|ended| ended.how == How::Done)?;
            let reason = text::contained(&text::shorten(reason, MAX_QUOTED_BYTES));
            Some(format!("\n\n**{}: {}**\n\n{reason}", step.id, text::inline(verdict)))
        });
        Input {
            quoted: quoted.collect(),
            earlier: earlier.collect(),
            index,
            job,
            dir,
            tip: state.tip.filter(|_| on_chain).map(|tip| self.path(tip)),
            judged: judged
                .map(|ended| (ended.verdict.clone(), ended.reason.clone()))
                .unwrap_or_default(),
            author,
        }
    }

    fn finish(&mut self, folder: Folder, mut output: Output) {
        let (flow, index) = (self.flow, folder.1);
        let step = &flow.routine.steps[index];
        self.running[index] = false;
        self.ran.absorb(&mut output.report, flow.reviews(index));
        let Report { status, outcome, reason, .. } = &output.report;
        let (verdict, reason) = (
            outcome.clone().unwrap_or_else(|| "unknown".into()),
            reason.clone().unwrap_or_default(),
        );
        let has_writes = output.told || *status == Status::Planned;
        let how = match status {
            Status::Failed => How::Failed,
            _ if flow.options.dry_run && has_writes => How::Planned,
            _ => How::Done,
        };
        let mut ended = Ended { how, folder, verdict, reason };
        match status {
            Status::Failed => ended.how = self.recover(index, output),
            Status::Skipped => {
                self.stop.get_or_insert(output);
                // A later run of the flow asks again.
                if how == How::Done {
                    return;
                }
            }
            _ => {
                self.settled[index] = true;
                self.state.feedback.remove(&step.id);
                if let Some(pins) = output.pins {
                    self.state.job.pins = pins;
                    self.state.tip = changes::present(&self.path(folder)).then_some(folder);
                }
            }
        }
        if ended.how == How::PassedOver {
            ended.reason.clear();
        }
        self.state.steps.insert(step.id.clone(), ended);
    }

    /// Decides what a failure leads to. A step that is left unsettled starts again.
    fn recover(&mut self, index: usize, mut output: Output) -> How {
        let (flow, step) = (self.flow, &self.flow.routine.steps[index]);
        let reason = output.report.reason.clone().unwrap_or_default();
        let hopeless = output.report.misused || flow.ctx.host.is_stopping();
        let replayed = self.replay.is_some() && step.action.needs_sandbox();
        let allowed = flow
            .options
            .max_retries
            .filter(|_| step.retries > 0 || step.on_failure == OnFailure::Iterate)
            .map_or(step.retries, u32::from);
        let wanted = !hopeless && !replayed && self.retries[index] < allowed;
        let tripped = wanted && self.retries.iter().sum::<u32>() >= flow.routine.circuit_breaker;
        if wanted && !tripped {
            self.retries[index] += 1;
            self.warn(format!(
                "step {} failed, and gets retry {} of {}",
                step.id, self.retries[index], allowed
            ));
            if output.rejects && step.on_failure == OnFailure::Iterate {
                self.rejected.push((index, reason));
            }
        } else if step.on_failure == OnFailure::Skip && !hopeless {
            self.settled[index] = true;
            self.warn(format!("step {} failed, and was skipped: {reason}", step.id));
            return How::PassedOver;
        } else {
            let breaker = if tripped { ", and the flow has used all its retries" } else { "" };
            output.report.reason = Some(format!("step {} failed{breaker}: {reason}", step.id));
            if output.rejects {
                self.send_back(index, &reason);
            }
            self.stop.get_or_insert(output);
        }
        How::Failed
    }

    fn iterate(&mut self) {
        for (index, fault) in std::mem::take(&mut self.rejected) {
            self.send_back(index, &fault);
        }
        self.reopen_faulted();
    }

    /// Leaves a fault for the step that wrote the code to mend, now or when the flow is resumed.
    fn send_back(&mut self, index: usize, fault: &str) {
        let (routine, step) = (self.flow.routine, &self.flow.routine.steps[index]);
        let Some(author) =
            routine.author_for(index).filter(|_| step.on_failure == OnFailure::Iterate)
        else {
            return;
        };
        *self.state.feedback.entry(routine.steps[author].id.clone()).or_default() += &format!(
            "Your earlier commits are checked out, and the step `{}` turned them down. Mend what it \
             rightly found, in a new commit.\n{}",
            step.id,
            render::untrusted(&format!("step=\"{}\"", step.id), fault)
        );
    }

    /// Has each step with something to mend start again, and every step that follows from it.
    fn reopen_faulted(&mut self) {
        let steps = &self.flow.routine.steps;
        let mut reopened = vec![false; steps.len()];
        for (index, step) in steps.iter().enumerate() {
            let faulted = self.state.feedback.contains_key(&step.id);
            reopened[index] = faulted || step.depends_on.iter().any(|&parent| reopened[parent]);
            if reopened[index] {
                self.settled[index] = false;
                self.state.steps.remove(&step.id);
            }
        }
    }

    fn warn(&mut self, warning: String) {
        self.flow.ctx.host.progress(&self.flow.routine.name, Progress::Warning(&warning));
        self.ran.report.warnings.push(warning);
    }

    async fn conclude(&mut self) {
        let (ctx, dry_run) = (self.flow.ctx, self.flow.options.dry_run);
        let (job, report) = (self.state.job.clone(), &mut self.ran.report);
        let Some(Output { report: stopped, told, .. }) = self.stop.take() else {
            report.status = match (dry_run, report.effects.is_empty()) {
                (true, _) => Status::Planned,
                (false, true) => Status::NoChange,
                (false, false) => Status::Done,
            };
            report.reason = report.outcome.clone().or(Some("finished".into()));
            if !dry_run
                && let Err(error) = Applier::new(&ctx.host.writers, &job, ctx.scope.namespace)
                    .retract_failure()
                    .await
            {
                self.warn(format!("could not remove the earlier report of a failure: {error}"));
            }
            return;
        };
        (report.status, report.reason, report.misused) =
            (stopped.status, stopped.reason, stopped.misused);
        let untold = report.status == Status::Failed && !told && !dry_run;
        let Some(item) = job.target.item().filter(|_| untold) else { return };
        let link = ctx
            .host
            .ci_link()
            .map(|link| format!(" [The run]({link}) has the work so far."))
            .unwrap_or_default();
        let cause = text::fenced("text", report.reason.as_deref().unwrap_or_default());
        let body = format!(
            "**The {} flow failed.**\n\n{cause}\n\nTo try again, start it again.{link}",
            job.agent
        );
        ctx.host.forges.forget();
        let plan = Plan::only(FAILURE_KEY, item, Effect::comment(body));
        match writes::post(ctx, &job, plan, false).await {
            Ok(effects) => report.effects.extend(effects),
            Err(error) => self.warn(format!("could not report the failure on the forge: {error}")),
        }
    }
}
