//! Flows: steps on one target, sharing one chain of commits.
//!
//! A step that adds to the chain has no post phase. The `open_pr` step runs one for them all.

mod bare;
mod checkout;
mod executor;
mod host_commands;
pub(crate) mod pictures;
pub(crate) mod state;
mod step;
pub(crate) mod subject;
pub(crate) mod writes;

use std::path::Path;
use std::sync::Arc;

use harness_config::Config;
use harness_model::ForgeKind;
use harness_model::agent::AgentDef;
use harness_model::effect::EffectKind;
use harness_model::flow::{Action, Flows, Routine, Step};
use harness_model::job::{Job, Pins};
use harness_model::tracker::Permission;

use self::executor::Executor;
use self::state::State;
use crate::run_dir::RunDir;
use crate::{Error, Host, Needs, Options, ProjectContext, Report};

/// An agent wins over a flow of the same name.
pub(crate) fn is_flow(config: &Config, name: &str) -> Result<bool, Error> {
    let is_agent = config.agent_names().iter().any(|agent| agent == name);
    Ok(!is_agent && config.flows()?.by_hand(name).is_some())
}

pub(crate) fn is_flow_dir(path: &Path) -> bool {
    path.join(state::FILE).exists()
}

/// The job that a flow's directory claims to be of.
pub(crate) fn job_in(path: &Path) -> Result<Job, Error> {
    Ok(State::read(path)?.job)
}

/// Runs the flow that `job` names. If `--out` holds an unfinished run of it, that one goes on.
pub(crate) async fn run_by_hand(ctx: &ProjectContext, job: Job, options: &Options) -> Report {
    let ran = async { Flow::new(ctx, &ctx.config.flows()?, None, &job, options)?.run().await };
    ran.await.map_or_else(|error| Report::from_error(&error), |ran| ran.report)
}

/// Makes the writes that a directory calls for, be it a flow's or one agent's.
pub async fn apply(host: &Arc<Host>, path: &Path, options: &Options) -> Report {
    if !is_flow_dir(path) {
        return crate::apply(host, path, options, None).await;
    }
    let ran = async {
        let State { job, rule, .. } = State::read(path)?;
        let job = Job { pins: Default::default(), ..job };
        let ctx = ProjectContext::open(host, &job.target, options, Needs::ConfigOnly).await?;
        Flow::new(&ctx, &ctx.config.flows()?, rule.as_deref(), &job, options)?.apply(path).await
    };
    ran.await.map_or_else(|error| Report::from_error(&error), |ran| ran.report)
}

#[derive(Default)]
pub(crate) struct Ran {
    pub report: Report,
    /// The review agent's verdict, which the forge may have no event for.
    pub review: Option<String>,
}

impl Ran {
    fn of(report: Report, reviews: bool) -> Self {
        Self { review: report.outcome.clone().filter(|_| reviews), report }
    }

    pub(crate) fn absorb(&mut self, step: &mut Report, reviews: bool) {
        let whole = &mut self.report;
        whole.effects.append(&mut step.effects);
        whole.warnings.append(&mut step.warnings);
        whole.usage += step.usage;
        whole.outcome = step.outcome.clone().or(whole.outcome.take());
        whole.model = whole.model.take().or(step.model.take());
        whole.sandbox = whole.sandbox.take().or(step.sandbox.take());
        whole.timings.pre_ms += step.timings.pre_ms;
        whole.timings.agent_ms += step.timings.agent_ms;
        whole.timings.post_ms += step.timings.post_ms;
        if reviews {
            self.review = step.outcome.clone();
        }
    }
}

/// A routine that is ready to run: every step's agent has been loaded.
pub(crate) struct Flow<'a> {
    ctx: &'a ProjectContext,
    routine: &'a Routine,
    rule: Option<&'a str>,
    job: &'a Job,
    options: &'a Options,
    /// By step; `None` for one that only writes.
    defs: Vec<Option<AgentDef>>,
    /// Labels that would start a rule above the job's authority.
    denied: Vec<String>,
    checkout: tokio::sync::OnceCell<tokio::sync::Mutex<checkout::Checkout>>,
}

impl<'a> Flow<'a> {
    /// The steps of `rule`, or with none, of the flow that the job names.
    pub(crate) fn new(
        ctx: &'a ProjectContext,
        flows: &'a Flows,
        rule: Option<&'a str>,
        job: &'a Job,
        options: &'a Options,
    ) -> Result<Self, Error> {
        let routine = match rule {
            Some(id) => flows.rules().find(|rule| rule.id == id).map(|rule| &rule.routine),
            None => flows.by_hand(&job.agent),
        };
        let missing = || Error::Usage(format!("flows.yml has no `{}`", rule.unwrap_or(&job.agent)));
        let (routine, denied) =
            (routine.ok_or_else(missing)?, flows.labels_above(job.trigger.authority));
        let (defs, checkout) = Default::default();
        let mut flow = Self { ctx, routine, rule, job, options, defs, denied, checkout };
        flow.defs = (0..routine.steps.len())
            .map(|index| flow.load(flows, index))
            .collect::<Result<_, _>>()?;
        Ok(flow)
    }

    fn load(&self, flows: &Flows, index: usize) -> Result<Option<AgentDef>, Error> {
        let Self { ctx, job, .. } = *self;
        let Step { action, timeout, local_only, .. } = &self.routine.steps[index];
        let bare = |source| {
            let def = ctx.config.step_agent(source, ctx.project.forge(), &ctx.host.env)?;
            Ok::<_, Error>(AgentDef { name: self.routine.name.clone(), ..def })
        };
        let mut def = match action {
            Action::Agent { name, .. } => ctx.agent(name)?,
            Action::Ask { source, edits: true, .. } => bare(Some(source))?,
            Action::Ask { source, .. } => {
                AgentDef { readonly_repo: true, grant: Default::default(), ..bare(Some(source))? }
            }
            Action::OpenPr if job.trigger.authority < Permission::Write => {
                return Err(Error::Usage(format!(
                    "only someone with write access can start {}",
                    self.routine.name
                )));
            }
            Action::OpenPr if *local_only && ctx.project.forge() != ForgeKind::Local => {
                return Err(Error::Usage(format!(
                    "{} opens no pull request; run it in a checkout, with no target",
                    self.routine.name
                )));
            }
            Action::OpenPr if job.target.pull().is_none() => ctx.agent("code")?,
            Action::OpenPr | Action::Commands { .. } | Action::Checks => bare(None)?,
            Action::Write(_) | Action::OnOutcome { .. } => return Ok(None),
        };
        def.timeout = timeout.unwrap_or(def.timeout);
        def.runtime_config.model =
            action.brief().and_then(|brief| brief.model.clone()).or(def.runtime_config.model);
        flows.confine(&mut def.grant, job.trigger.authority);
        Ok(Some(def))
    }

    fn def(&self, index: usize) -> Result<AgentDef, Error> {
        self.defs[index].clone().ok_or_else(|| Error::failed("this step runs no agent"))
    }

    /// Whether a step adds to the chain of commits, and so leaves its writes to `open_pr`.
    fn chained(&self, index: usize) -> bool {
        let commits = self.may_push(index) && self.routine.steps[index].action.may_commit();
        commits && self.routine.is_published(index)
    }

    /// Whether a step's edits go to a later script.
    fn leaves_edits(&self, index: usize) -> bool {
        self.may_push(index) && self.routine.feeds_script(index)
    }

    fn may_push(&self, index: usize) -> bool {
        self.defs[index].as_ref().is_some_and(|def| def.grant.allows(EffectKind::Push))
    }

    pub(crate) fn pushes(&self) -> bool {
        (0..self.defs.len()).any(|index| self.may_push(index))
    }

    /// What a step starts with: the base that dispatch settled, if it did. The head is read afresh.
    fn first_pins(&self) -> Pins {
        Pins { base: self.job.pins.base.clone(), ..Pins::default() }
    }

    fn reviews(&self, index: usize) -> bool {
        self.defs[index].as_ref().is_some_and(|def| def.stock.as_deref() == Some("review"))
    }

    /// Whether any step reads notes, which are private even on a public repository.
    pub(crate) fn reads_notes(&self) -> bool {
        self.defs.iter().flatten().any(|def| def.stock.as_deref() == Some("scribe"))
    }

    /// The job of a routine that is one agent and nothing more. Its directory is that run's own.
    fn lone_job(&self) -> Option<Job> {
        match self.routine.steps.as_slice() {
            [Step { action: Action::Agent { name, brief }, retries: 0, .. }]
                if brief.instruction.is_none() =>
            {
                Some(Job { agent: name.clone(), ..self.job.clone() })
            }
            _ => None,
        }
    }

    pub(crate) async fn run(&self) -> Result<Ran, Error> {
        let fresh = Job { pins: self.first_pins(), ..self.job.clone() };
        if let Some(job) = self.lone_job() {
            let job = Job { agent: job.agent, ..fresh };
            let report = crate::run(self.ctx, self.def(0)?, job, self.options).await;
            return Ok(Ran::of(report, self.reviews(0)));
        }
        let dir = RunDir::for_flow(self.options.out.as_deref(), self.job, &self.ctx.host.env)?;
        let state = match is_flow_dir(dir.path()) {
            true => State::read(dir.path())?,
            false => State::new(fresh, self.rule.map(str::to_owned)),
        };
        let (earlier, asked) = (&state.job, &self.job.trigger.instruction);
        let same_task = asked.is_none() || *asked == earlier.trigger.instruction;
        if (&earlier.agent, &earlier.target) != (&self.job.agent, &self.job.target) || !same_task {
            let path = dir.path().display();
            return Err(Error::Usage(format!(
                "{path} holds another flow's run; give another --out, or remove it"
            )));
        }
        dir.write_json(state::FILE, &state)?;
        Ok(Executor::new(self, dir, state, None).run().await)
    }

    /// Believes the directory only about what the sandboxes said and made. The rest is `self.job`'s.
    pub(crate) async fn apply(&self, path: &Path) -> Result<Ran, Error> {
        let host = &self.ctx.host;
        if let Some(job) = self.lone_job() {
            let report = crate::apply(host, path, self.options, Some(&job)).await;
            return Ok(Ran::of(report, self.reviews(0)));
        }
        let mut state = State::read(path)?;
        let (claimed, expected) = (&state.job, self.job);
        let moved = state.tip.is_some() && !expected.pins.admit(&claimed.pins);
        if moved
            || (&claimed.run, &claimed.target, &claimed.trigger)
                != (&expected.run, &expected.target, &expected.trigger)
        {
            return Err(Error::failed(format!(
                "the directory is not that of the dispatched {} run",
                expected.agent
            )));
        }
        state.job = Job { pins: claimed.pins.clone(), ..expected.clone() };
        let dir = RunDir::for_flow(Some(path), self.job, &host.env)?;
        Ok(Executor::new(self, dir, state, Some(expected.pins.clone())).run().await)
    }
}
