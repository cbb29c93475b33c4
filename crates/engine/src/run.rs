//! One run of one agent: the order of the phases, and how it ends.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use harness_forge::Readers;
use harness_model::Target;
use harness_model::agent::AgentDef;
use harness_model::change::{Category, Failure};
use harness_model::job::{Job, Pins, Trigger};
use harness_runtime::ResultSchema;
use harness_stock::{Agent, Gathered};

use crate::context::Needs;
use crate::receipts::Receipts;
use crate::record::{self, Provenance};
use crate::run_dir::{self, RunDir, Stage};
use crate::{Error, Host, Options, Phase, Progress, ProjectContext, Report, Status};

/// A job with an id of its own. Dispatch derives the id from the event instead.
pub fn new_job(agent: &str, target: Target, trigger: Trigger) -> Job {
    let started_at = jiff::Timestamp::now();
    let run = format!("{:016x}", RandomState::new().hash_one(started_at));
    Job { run, agent: agent.to_owned(), target, trigger, started_at, pins: Pins::default() }
}

/// Takes a job through all three phases.
pub async fn run(ctx: &ProjectContext, def: AgentDef, job: Job, options: &Options) -> Report {
    match Run::begin(ctx, def, job, options) {
        Ok(mut run) => {
            let worked = run.work(options, None).await;
            run.conclude(worked).await
        }
        Err(error) => Report::from_error(&error),
    }
}

/// The post phase alone. `expected` is the job as a trusted dispatch made it, if there was one.
pub async fn apply(
    host: &Arc<Host>,
    path: &Path,
    options: &Options,
    expected: Option<&Job>,
) -> Report {
    let started = Instant::now();
    let applied = async {
        let (dir, record) = RunDir::open(path)?;
        let job = match expected {
            Some(expected) => record.agreeing_with(expected)?,
            None => record.job.clone(),
        };
        let ctx = ProjectContext::open(host, &job.target, options, Needs::ConfigOnly).await?;
        let mut def = ctx.agent(&job.agent)?;
        if job.trigger.cause != harness_model::job::Cause::ByHand {
            ctx.config.flows()?.confine(&mut def.grant, job.trigger.authority);
        }
        let agent = build(&ctx, &def)?;
        let mut run = Run::new(&ctx, def, agent, job, dir, options.dry_run)?;
        run.started = started;
        run.report_file = run_dir::APPLY_REPORT;
        if path.join(run_dir::APPLIED).exists() {
            let reason = Some("the run has been applied, and its result was not kept".to_owned());
            return Ok(Report { status: Status::NoChange, reason, ..run.report });
        }
        let worked = run.resume(record.stage).await;
        Ok(run.conclude(worked).await)
    };
    applied.await.unwrap_or_else(|error| Report::from_error(&error))
}

pub struct Run<'a> {
    pub(crate) ctx: &'a ProjectContext,
    pub(crate) host: &'a Arc<Host>,
    pub(crate) def: AgentDef,
    pub(crate) agent: Box<dyn Agent>,
    pub(crate) schema: serde_json::Value,
    pub(crate) job: Job,
    pub(crate) dir: RunDir,
    pub(crate) receipts: Arc<Receipts>,
    pub(crate) dry_run: bool,
    /// An agent's own preview still reports to the team; `--dry-run` does not.
    pub(crate) notifies: bool,
    /// A dry run that no job is waiting to apply: no script that could write may run.
    pub(crate) rehearsal: bool,
    pub(crate) scripts: Option<Arc<crate::hooks::Scripts>>,
    pub(crate) report: Report,
    link: Option<String>,
    started: Instant,
    report_file: &'static str,
}

/// What the phases before post leave for it.
pub enum Worked {
    /// A result that passed its checks, and is in the run directory.
    Result(serde_json::Value),
    Skipped {
        reason: String,
        plan: harness_model::plan::Plan,
    },
}

impl<'a> Run<'a> {
    /// Checks the agent's settings and claims a run directory.
    pub fn begin(
        ctx: &'a ProjectContext,
        def: AgentDef,
        job: Job,
        options: &Options,
    ) -> Result<Self, Error> {
        let agent = build(ctx, &def)?;
        Self::begin_with(ctx, def, agent, job, options)
    }

    /// For a step of a flow, or a judge, that brings its own reading and planning.
    pub fn begin_with(
        ctx: &'a ProjectContext,
        mut def: AgentDef,
        agent: Box<dyn Agent>,
        job: Job,
        options: &Options,
    ) -> Result<Self, Error> {
        options.override_agent(&mut def);
        let dir = RunDir::create(options.out.as_deref(), &job, &ctx.host.env)?;
        Self::new(ctx, def, agent, job, dir, options.dry_run)
    }

    fn new(
        ctx: &'a ProjectContext,
        def: AgentDef,
        agent: Box<dyn Agent>,
        job: Job,
        dir: RunDir,
        dry_run: bool,
    ) -> Result<Self, Error> {
        let host = &ctx.host;
        let schema =
            def.schema.clone().unwrap_or_else(|| harness_stock::effects_schema(&def.grant));
        let (notifies, dry_run) = (!dry_run, dry_run || agent.preview_only());
        harness_model::network::secrets(&def.policy.network)
            .cloned()
            .for_each(|secret| host.masker.add(secret));
        let report = Report {
            agent: Some(job.agent.clone()),
            target: Some(host.forges.servers().target_url(&job.target)),
            run_dir: Some(dir.path().to_owned()),
            ..Report::default()
        };
        let (link, started, report_file) = (host.ci_link(), Instant::now(), run_dir::REPORT);
        Ok(Self {
            ctx,
            host,
            def,
            agent,
            schema,
            job,
            receipts: Arc::new(Receipts::new(dir.path(), host)),
            dir,
            dry_run,
            notifies,
            rehearsal: dry_run,
            scripts: None,
            report,
            link,
            started,
            report_file,
        })
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// The pre and agent phases. `after` is the directory of an earlier step whose commits this
    /// one builds on.
    pub async fn work(&mut self, options: &Options, after: Option<&Path>) -> Result<Worked, Error> {
        let worked = self.pre_and_agent(options, after).await;
        let stage = match &worked {
            Ok(Worked::Result(_)) => Stage::Finished,
            Ok(Worked::Skipped { .. }) => Stage::Skipped,
            Err(error) => {
                let Failure { category, detail } = error.as_failure();
                Stage::Failed(category.because(self.host.masker.mask(&detail)))
            }
        };
        let saved = self.dir.save(&self.job, stage);
        worked.and_then(|worked| saved.map(|()| worked))
    }

    async fn pre_and_agent(
        &mut self,
        options: &Options,
        after: Option<&Path>,
    ) -> Result<Worked, Error> {
        self.enter(Phase::Pre, self.report.target.as_deref().unwrap_or_default());
        self.rehearsal &= !options.applied_later;
        if let Some(reason) = self.pre_script().await? {
            return Ok(Worked::Skipped { reason, plan: Default::default() });
        }
        let gathered = self.pre(options.result.is_none()).await;
        self.report.timings.pre_ms = millis(self.started);
        let context = match gathered? {
            Gathered::Proceed(context) => context,
            Gathered::Skip { reason, plan } => return Ok(Worked::Skipped { reason, plan }),
        };
        self.job.pins.complete(&context.pins);
        let started = Instant::now();
        let result = match &options.result {
            Some(file) => self.accept(file).await,
            None => self.run_agent(context, options, after).await,
        };
        self.report.timings.agent_ms = millis(started);
        let result = result?;
        self.keep_result(&result)?;
        Ok(Worked::Result(result))
    }

    /// Takes up a directory that another process left, believing none of it.
    async fn resume(&mut self, stage: Stage) -> Result<Worked, Error> {
        let unfinished =
            || Error::failed("the run was stopped before its agent had finished; start it again");
        match stage {
            Stage::Started => Err(unfinished()),
            Stage::Failed(cause) => Err(Error::Failed(cause)),
            Stage::Skipped => match self.pre(false).await? {
                Gathered::Skip { reason, plan } => Ok(Worked::Skipped { reason, plan }),
                Gathered::Proceed(_) => {
                    let reason =
                        "the run was skipped, by its pre-script or for a reason that no longer holds".to_owned();
                    Ok(Worked::Skipped { reason, plan: harness_model::plan::Plan::default() })
                }
            },
            Stage::Finished => {
                let file = self.dir.path().join(harness_runtime::RESULT_FILE);
                self.accept(&file).await.map(Worked::Result)
            }
        }
    }

    /// A result that no attempt of this process has judged.
    async fn accept(&mut self, file: &Path) -> Result<serde_json::Value, Error> {
        let result = self.read_result(&self.checker()?, file).map_err(|all| invalid(&all))?;
        self.objection(&result, 1).await?.map_or(Ok(result), |why| Err(invalid(&[why])))
    }

    /// The post phase, or the report of a failure, and the end of the run.
    pub async fn conclude(mut self, worked: Result<Worked, Error>) -> Report {
        let started = Instant::now();
        self.enter(Phase::Post, self.report.target.as_deref().unwrap_or_default());
        let posted = match worked {
            Ok(worked) => self.post(worked).await,
            Err(error) => Err(error),
        };
        if let Err(error) = posted {
            self.report.fail(&error);
            self.report_failure(&error).await;
        }
        self.report.timings.post_ms = millis(started);
        self.end()
    }

    /// Ends a run whose work a later step of a flow will post.
    pub fn hand_on(mut self, worked: &Result<Worked, Error>) -> Report {
        match worked {
            Ok(Worked::Result(_)) => self.report.status = Status::Done,
            Ok(Worked::Skipped { reason, .. }) => {
                (self.report.status, self.report.reason) = (Status::Skipped, Some(reason.clone()));
            }
            Err(error) => self.report.fail(error),
        }
        self.end()
    }

    fn end(mut self) -> Report {
        self.report.timings.total_ms = millis(self.started);
        self.report.reason =
            self.report.reason.take().map(|reason| self.host.masker.mask(&reason).into_owned());
        if let Some(fault) = self.receipts.fault() {
            self.warn(&fault);
        }
        let provenance = Provenance::of(&self.ctx.config, &self.def, &self.report, self.started);
        let stored = serde_json::json!(record::Storing { provenance, report: &self.report });
        match self.dir.write_json(self.report_file, &self.host.masker.mask_live(&stored)) {
            Ok(()) => self.host.finished.add(self.dir.path(), self.report_file),
            Err(error) => self.warn(&error.to_string()),
        }
        self.host.progress(&self.job.agent, Progress::Ended);
        self.report
    }

    pub(crate) fn checker(&self) -> Result<ResultSchema, Error> {
        ResultSchema::new(&self.schema)
            .map_err(|error| Error::Usage(format!("{}: {error}", self.def.name)))
    }

    pub(crate) fn read_result(
        &self,
        checker: &ResultSchema,
        file: &Path,
    ) -> Result<serde_json::Value, Vec<String>> {
        let result = checker.read(file)?;
        self.agent.check_result(&self.job, &result).map_err(|problem| vec![problem])?;
        Ok(result)
    }

    pub(crate) fn keep_result(&self, result: &serde_json::Value) -> Result<(), Error> {
        // Compact, so that it never grows past the limit that it was read under.
        let text = format!("{}\n", self.host.masker.mask_live(result));
        self.dir.write(harness_runtime::RESULT_FILE, text.as_bytes())
    }

    /// What an agent's own code may see of this run.
    pub(crate) fn view(&self) -> harness_stock::Run<'_> {
        harness_stock::Run {
            job: &self.job,
            scope: &self.ctx.scope,
            grant: &self.def.grant,
            forges: &self.host.forges,
            notes: &**self.host,
            records: &**self.host,
            link: self.link.as_deref(),
        }
    }

    pub(crate) fn enter(&self, phase: Phase, detail: &str) {
        self.host.progress(&self.job.agent, Progress::Phase(phase, detail));
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        let warning = self.host.masker.mask(warning).into_owned();
        if !self.report.warnings.contains(&warning) {
            self.host.progress(&self.job.agent, Progress::Warning(&warning));
            self.report.warnings.push(warning);
        }
    }
}

pub(crate) fn build(ctx: &ProjectContext, def: &AgentDef) -> Result<Box<dyn Agent>, Error> {
    harness_stock::build(def, &ctx.host.env).map_err(|faults| Error::Usage(faults.join("\n")))
}

pub(crate) fn invalid(problems: &[String]) -> Error {
    Category::ProcessOutputFailed
        .because(format!("no valid result: {}", problems.join("; ")))
        .into()
}

pub(crate) fn millis(since: Instant) -> u64 {
    u64::try_from(since.elapsed().as_millis()).unwrap_or(u64::MAX)
}
