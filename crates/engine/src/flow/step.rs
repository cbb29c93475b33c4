//! One run of one step.

use std::path::{Path, PathBuf};

use harness_config::{File, Trust};
use harness_model::agent::AgentDef;
use harness_model::change::{Category, Commands};
use harness_model::flow::{Action, Ask, ON_DEFAULT_BRANCH, Writes};
use harness_model::job::{Job, Pins};
use harness_model::text;
use harness_runtime::RESULT_FILE;
use harness_stock::Gathered;
use serde_json::json;

use super::bare::Bare;
use super::{Flow, host_commands, pictures, writes};
use crate::receipts::Receipts;
use crate::run_dir::{self, Stage};
use crate::{Error, Options, Report, Repository, Run, Status, Worked, changes};

const MAX_BUNDLE_BYTES: u64 = 128 << 20;
const MAX_OUTPUT_BYTES: usize = 8_000;

/// What a step is given: a copy of as much of the flow's state as it needs.
pub(super) struct Input {
    pub index: usize,
    pub job: Job,
    pub dir: PathBuf,
    /// The directory that holds the chain's newest commits.
    pub tip: Option<PathBuf>,
    /// The verdict and reason of the step that this one answers to.
    pub judged: (String, String),
    /// For `open_pr`: the step whose agent describes the change, and its directory.
    pub author: Option<(usize, PathBuf)>,
    /// The id and directory of each finished step that this one follows.
    pub earlier: Vec<(String, PathBuf)>,
    /// For `open_pr`: the verdicts that the description is to hold, as Markdown.
    pub quoted: String,
}

#[derive(Default)]
pub(super) struct Output {
    pub report: Report,
    /// It failed by finding fault with the code, and not by breaking.
    pub rejects: bool,
    /// The forge has been told of its failure.
    pub told: bool,
    /// Set when its directory now holds the chain.
    pub pins: Option<Pins>,
}

impl Output {
    pub(super) fn concluded(report: Report) -> Self {
        Self { told: report.run_dir.is_some(), report, ..Self::default() }
    }

    pub(super) fn of(status: Status) -> Self {
        Self { report: Report { status, ..Report::default() }, ..Self::default() }
    }

    pub(super) fn failed(error: &Error) -> Self {
        Self { report: Report::from_error(error), ..Self::default() }
    }
}

impl Flow<'_> {
    pub(super) async fn perform(&self, input: Input) -> Result<Output, Error> {
        let step = &self.routine.steps[input.index];
        let judges_chain = matches!(step.action, Action::Checks | Action::Ask { edits: false, .. })
            && step.on_failure == harness_model::flow::OnFailure::Iterate;
        match &step.action {
            _ if judges_chain && input.tip.is_none() => Ok(Output::of(Status::NoChange)),
            Action::Agent { .. } if !self.chained(input.index) => {
                let options = self.options_for(&input.dir);
                Ok(Output::concluded(
                    crate::run(self.ctx, self.def(input.index)?, input.job, &options).await,
                ))
            }
            Action::Agent { .. } | Action::Ask { .. } => self.think(input).await,
            Action::Write(writes) => self.write(&input, writes).await,
            Action::OnOutcome { cases, .. } => {
                let verdict = &input.judged.0;
                let unforeseen = || Writes {
                    comment: Some(format!(
                        "The flow `{}` has no case for the verdict {}, so it did nothing.",
                        self.routine.name,
                        text::code(verdict)
                    )),
                    ..Writes::default()
                };
                let case =
                    cases.get(verdict).or(cases.get("_")).cloned().unwrap_or_else(unforeseen);
                self.write(&input, &case).await
            }
            Action::Commands { lines, on_host: true } if self.options.dry_run => {
                // It chooses what a model will see. The apply job trusts none of that, and runs it again.
                let early = self.options.applied_later && self.routine.prepares(input.index);
                let fault = if early { self.run_in_checkout(&input, lines).await? } else { None };
                Ok(judged(fault, Output::of(Status::Planned)))
            }
            Action::Commands { lines, .. } if step.in_checkout => {
                Ok(judged(self.run_in_checkout(&input, lines).await?, Output::of(Status::Done)))
            }
            Action::Commands { lines, on_host: true } => {
                let limit = self.def(input.index)?.timeout;
                Ok(judged(
                    host_commands::run(self.ctx, &input.job, &input.judged, lines, limit, None)
                        .await?,
                    Output::of(Status::Done),
                ))
            }
            Action::Commands { lines, .. } => self.commands(input, lines).await,
            Action::Checks => {
                let commands = Commands::from_settings(&self.def(input.index)?.settings)
                    .map_err(Error::Usage)?;
                if commands.checks.is_empty() {
                    return Ok(Output::of(Status::NoChange));
                }
                self.commands(input, &commands.checks).await
            }
            Action::OpenPr => self.publish(input).await,
        }
    }

    fn options_for(&self, dir: &Path) -> Options {
        Options { out: Some(dir.to_owned()), ..self.options.clone() }
    }

    /// A run under the step's definition, with `Bare` in place of an agent's code if it has none.
    fn begin(&self, input: &Input, def: AgentDef, bare: bool) -> Result<Run<'_>, Error> {
        let options = self.options_for(&input.dir);
        if !bare {
            return Run::begin(self.ctx, def, input.job.clone(), &options);
        }
        let edits = self.chained(input.index);
        let opener = edits.then(|| self.ctx.agent("code")).transpose()?;
        let agent = Box::new(Bare {
            verdicts: self.routine.verdicts(input.index),
            opener: opener.map(|def| crate::run::build(self.ctx, &def)).transpose()?,
            follows_commits: input.tip.is_some(),
            edits,
            for_script: self.leaves_edits(input.index),
        });
        Run::begin_with(self.ctx, def, agent, input.job.clone(), &options)
    }

    /// A step's agent, with its prompt if that was left to be read from the default branch.
    async fn briefed(&self, index: usize) -> Result<AgentDef, Error> {
        let mut def = self.def(index)?;
        if let Action::Ask { source: Ask::Prompt(path), .. } = &self.routine.steps[index].action
            && let Some(path) = path.strip_prefix(ON_DEFAULT_BRANCH)
        {
            let Repository { source, default_branch } = self.ctx.require_repository().await?;
            let files = source.files(source.default_tip(default_branch).await?, &[path]).await?;
            let missing = || Error::Usage(format!("{default_branch} has no UTF-8 file {path}"));
            let text = files.get(path).and_then(|bytes| str::from_utf8(bytes).ok());
            let file = File::from_text(path, text.ok_or_else(missing)?, Trust::Untrusted);
            def.runtime_config.prompt.insert_str(0, file.text()?);
        }
        Ok(def)
    }

    /// An agent whose post phase is left to `open_pr`, or a bare prompt or skill, which has none.
    async fn think(&self, mut input: Input) -> Result<Output, Error> {
        let scripted = self.routine.steps.iter().any(|step| step.in_checkout);
        if scripted && !self.routine.is_published(input.index) {
            self.follow_scripts(&mut input).await?;
        }
        let expect = match &self.routine.steps[input.index].action {
            Action::Ask { expect, .. } => Some(expect),
            _ => None,
        };
        let mut run = self.begin(&input, self.briefed(input.index).await?, expect.is_some())?;
        if self.routine.feeds_script(input.index) && !self.leaves_edits(input.index) {
            run.warn("this run may not push, so the script after this step will find no edit");
        }
        let worked = run.work(&self.options_for(&input.dir), input.tip.as_deref()).await;
        let said = |key: &str| match &worked {
            Ok(Worked::Result(result)) => result[key].as_str().map(|text| text.trim().to_owned()),
            _ => None,
        };
        let (verdict, reason) = (said("verdict").map(|word| word.to_lowercase()), said("reason"));
        if matches!(worked, Ok(Worked::Skipped { .. })) {
            return Ok(Output::concluded(run.conclude(worked).await));
        }
        let pins = self.chained(input.index).then(|| run.job().pins.clone());
        let mut output = Output { report: run.hand_on(&worked), pins, ..Output::default() };
        let (Some(expect), Some(verdict)) = (expect, verdict) else { return Ok(output) };
        let reason = self.ctx.host.masker.mask(&reason.unwrap_or_default()).into_owned();
        if !expect.is_empty() && !expect.iter().any(|word| word.eq_ignore_ascii_case(&verdict)) {
            return Ok(judged(Some(reason), output));
        }
        (output.report.outcome, output.report.reason) = (Some(verdict), Some(reason));
        Ok(output)
    }

    async fn write(&self, input: &Input, writes: &Writes) -> Result<Output, Error> {
        let plan = writes::plan(self.ctx, &input.job, writes, &input.judged.1).await?;
        let mut output =
            Output::of(if self.options.dry_run { Status::Planned } else { Status::Done });
        output.report.warnings = plan.warnings.clone();
        // Such a step has no directory, so its receipts go in the flow's.
        let receipts = input.dir.parent().map(|dir| Receipts::new(dir, &self.ctx.host));
        let (receipts, dry_run) = (receipts.as_ref(), self.options.dry_run);
        output.report.effects =
            writes::post_with(receipts, self.ctx, &input.job, plan, &self.denied, dry_run).await?;
        output.report.warnings.extend(receipts.and_then(Receipts::fault));
        Ok(output)
    }

    async fn commands(&self, input: Input, lines: &[String]) -> Result<Output, Error> {
        let mut run = self.begin(&input, self.def(input.index)?, true)?;
        let context = match run.pre(true).await? {
            Gathered::Proceed(context) => context,
            Gathered::Skip { reason, plan } => {
                return Ok(Output::concluded(
                    run.conclude(Ok(Worked::Skipped { reason, plan })).await,
                ));
            }
        };
        let repository = self.ctx.require_repository().await?;
        run.job.pins.complete(&context.pins);
        let workspace =
            run.workspace(repository, &context, self.options, input.tip.as_deref()).await?;
        run.job.pins = workspace.pins().clone();
        repository.open_package_hosts(&mut run.def.policy, &self.ctx.host.env).await?;
        let bench = run.bench(repository);
        let drawn = repository.source.scratch()?;
        let ran = tokio::select! {
            ran = changes::run_commands(&bench, &workspace, lines, drawn.path(), run.def.timeout) => ran,
            () = self.ctx.host.stopping() => return Err(Error::stopped()),
        };
        if ran.is_ok() {
            pictures::keep(drawn.path(), bench.dir, bench.masker)?;
        }
        let mut output = Output::of(Status::Done);
        match ran {
            Err(failure) if failure.category == Category::PreCommitBlocked => {
                Ok(judged(Some(failure.detail), output))
            }
            Err(failure) => Err(failure.into()),
            Ok(()) if self.chained(input.index) => {
                changes::collect(&bench, &workspace).await?;
                output.pins = Some(run.job.pins.clone());
                Ok(output)
            }
            Ok(()) => Ok(output),
        }
    }

    /// The post phase of the agent that wrote the code, on the chain as it now stands.
    async fn publish(&self, mut input: Input) -> Result<Output, Error> {
        let def = match &input.author {
            Some((author, _)) => self.def(*author)?,
            None => self.def(input.index)?,
        };
        let bare = input.author.is_none() && input.job.target.pull().is_some();
        if !bare {
            input.job.agent = def.name.clone();
        }
        let run = pictures::attach(self.begin(&input, def, bare)?, &input.earlier).await?;
        let run = pictures::append(run, std::mem::take(&mut input.quoted));
        let result = match &input.author {
            Some((_, dir)) => run
                .read_result(&run.checker()?, &dir.join(RESULT_FILE))
                .map_err(|problems| crate::run::invalid(&problems))?,
            None => {
                let mut result =
                    json!({"target_branch": self.ctx.require_repository().await?.default_branch});
                if !input.judged.1.is_empty() {
                    result["pr_body"] = input.judged.1.as_str().into();
                }
                result
            }
        };
        for name in changes::FOR_APPLY {
            let Some(path) =
                input.tip.as_ref().map(|tip| tip.join(name)).filter(|path| path.exists())
            else {
                continue;
            };
            let bytes = run_dir::read_regular(&path, MAX_BUNDLE_BYTES)
                .map_err(|error| Error::io("read", &path, &error))?;
            run_dir::write_files(run.dir.path(), [(name, bytes.as_slice())])?;
        }
        run.keep_result(&result)?;
        run.dir.save(&run.job, Stage::Finished)?;
        Ok(Output::concluded(run.conclude(Ok(Worked::Result(result))).await))
    }
}

/// `output`, as a rejection if there is a `fault`. The end of a long one says the most.
fn judged(fault: Option<String>, mut output: Output) -> Output {
    if let Some(fault) = fault {
        output.report.fail(&Error::failed(text::tail(&fault, MAX_OUTPUT_BYTES).trim()));
        output.rejects = true;
    }
    output
}
