//! Running the runtime until it leaves a valid result, or its attempts run out.

use std::time::Duration;

use futures_util::FutureExt;
use harness_model::activity::{Action, Activity};
use harness_model::text;
use harness_model::usage::Usage;
use harness_runtime::{Decoder, Folders, Launch, RESULT_FILE, Task};

use super::models::Models;
use super::remarks;
use super::transcript::Transcript;
use crate::flow::subject;
use crate::run::invalid;
use crate::{Error, Progress, Report, Run, SandboxRecord, run_dir};
use harness_jail::{Access, Ending, Io, Jail, Stream};

/// How long a runtime may go on once the gateway has halted, to hand in what it has.
const GRACE: Duration = Duration::from_secs(2);
/// An agent that has this variable may leave its verdict in a YAML file.
const OUTCOME_VARIABLE: &str = "OUTCOME_YAML";
const QUOTED_RESULT_BYTES: usize = 60_000;
/// How much of the end of an agent's words may be searched for its result.
const SAID_BYTES: usize = 256 << 10;

pub(super) struct Session {
    pub(super) jail: Jail,
    pub(super) folders: Folders,
    pub(super) models: Models,
    pub(super) message: String,
    pub(super) guidance: Option<String>,
    /// Words that go before the runtime's command.
    pub(super) prefix: Vec<String>,
}

impl Run<'_> {
    pub(super) async fn attempts(
        &mut self,
        mut session: Session,
        building: Option<(&crate::Repository, &crate::git::Workspace)>,
    ) -> Result<serde_json::Value, Error> {
        let checker = self.checker()?;
        let mut transcript = Transcript::create(&self.dir.path().join(run_dir::TRANSCRIPT))?;
        let file = session.folders.output.join(RESULT_FILE);
        let takes_outcome = self.def.env.contains_key(OUTCOME_VARIABLE);
        if takes_outcome {
            session.jail.env(OUTCOME_VARIABLE, session.folders.output.join(subject::OUTCOME_FILE));
            for (name, value) in subject::variables(self.host, &self.job).await? {
                session.jail.env(name, &*self.host.masker.mask(&value));
            }
        }
        if self.makes_remarks() {
            self.lend_commands(&mut session)?;
        }
        let mut outcome = serde_json::Value::Null;
        let mut message = session.message.clone();
        let mut left = self.def.attempts.max(1);
        let result = loop {
            let launch = self.launch(&mut session, &message)?;
            let mut said = String::new();
            let ended = self.attempt(&mut session, &launch, &mut transcript, &mut said).await;
            self.report.usage = session.models.usage();
            self.leave_report(self.report.usage);
            let halted = session.models.halted().now_or_never();
            left -= 1;
            let output = &session.folders.output;
            let offered = match takes_outcome {
                true => subject::take_outcome(output),
                false => self.makes_remarks().then(|| remarks::fenced_result(&said)).flatten(),
            };
            if let Some(offered) = offered {
                subject::adopt(output, &offered);
                outcome = offered;
            }
            let attempt = (self.def.attempts.max(1) - left, ended.is_ok());
            let judged = self.judge(&checker, &session.folders.output, attempt, building).await;
            let judged = match judged {
                Ok(judged) => judged,
                Err(error) => break Err(error),
            };
            let problems = match (judged, ended, halted) {
                (Ok(mut result), Ok(()), _) => {
                    if self.makes_remarks() {
                        remarks::add_reactions(&mut result, output);
                    }
                    break Ok(result);
                }
                (_, _, Some(reason)) => Err(Error::failed(reason)),
                (_, Err(error), None) => Err(error),
                (Err(problems), Ok(()), None) if left == 0 && takes_outcome => {
                    self.warn(&format!("going on with no whole outcome: {}", problems.join("; ")));
                    break Ok(subject::partial_outcome(&outcome));
                }
                (Err(problems), Ok(()), None) if left == 0 => Err(invalid(&problems)),
                (Err(problems), Ok(()), None) => Ok(problems),
            };
            let rejected = self.set_aside(&file);
            match problems {
                Ok(problems) => {
                    self.warn(&format!(
                        "trying again, since the result was not valid: {}",
                        problems.join("; ")
                    ));
                    message = format!(
                        "{}\n{}",
                        session.message,
                        feedback(&problems, rejected.as_deref())
                    );
                }
                Err(error) => break Err(error),
            }
        };
        if let Some(fault) = transcript.finish() {
            self.warn(&fault);
        }
        result
    }

    fn launch(&self, session: &mut Session, message: &str) -> Result<Launch, Error> {
        let Session { jail, folders, models, guidance, prefix, .. } = session;
        let (model, sub_agent_models) = models.access(jail, &self.def.runtime_config);
        let task = Task {
            kind: self.def.runtime,
            command: self.def.command.as_deref(),
            runtime_config: &self.def.runtime_config,
            model: model.as_ref(),
            sub_agent_models: &sub_agent_models,
            message,
            schema: &self.schema,
            guidance: guidance.as_deref(),
            timeout: self.def.timeout,
            folders,
        };
        let mut launch = harness_runtime::prepare(&task, &self.host.env).map_err(Error::usage)?;
        launch.command.splice(..0, prefix.clone());
        launch.write_files().map_err(|error| Error::io("write", &folders.setup, &error))?;
        for path in &launch.read_only {
            jail.share(path, Access::Read);
        }
        for program in &launch.programs {
            jail.allow_program(program);
        }
        for (name, value) in &launch.env {
            jail.env(name, value);
        }
        Ok(launch)
    }

    async fn attempt(
        &mut self,
        session: &mut Session,
        launch: &Launch,
        transcript: &mut Transcript,
        said: &mut String,
    ) -> Result<(), Error> {
        let (host, agent, models) = (self.host, &self.job.agent, &session.models);
        let mut decoder = Decoder::new(self.def.runtime);
        // Their words may quote the notes or tell of a security fault, and a CI log may be public.
        let stock = self.def.stock.as_deref();
        let discreet = stock == Some("scribe") || stock == Some("triage") && host.env.in_ci();
        let mut on_line = |stream: Stream, line: &str| {
            let activities = match stream {
                Stream::Stdout => decoder.line(line),
                Stream::Stderr => decoder.error_line(line),
            };
            for activity in &activities {
                if let Activity { by: None, action: Action::Text { text } } = activity {
                    said.extend(["\n", text]);
                    if said.len() > 2 * SAID_BYTES {
                        *said = text::tail(said, SAID_BYTES).to_owned();
                    }
                }
            }
            for activity in
                activities.iter().filter_map(|activity| transcript.add(activity, &host.masker))
            {
                if !discreet {
                    host.progress(agent, Progress::Activity(&activity, models.usage()));
                }
            }
        };
        let keep_accounts = async {
            loop {
                self.leave_report(models.next_usage().await);
            }
        };
        let cancel = async {
            tokio::select! {
                () = keep_accounts => (),
                () = models.halted().then(|_| tokio::time::sleep(GRACE)) => (),
                () = host.stopping() => (),
            }
        };
        let (timeout, io) = (Some(self.def.timeout), Io::Lines(&mut on_line));
        let finished = session.jail.run_until(&launch.command, timeout, io, cancel).await?;
        let mut refusals =
            self.report.sandbox.take().map(|earlier| earlier.refusals).unwrap_or_default();
        refusals.extend(finished.refusals);
        self.report.sandbox = Some(SandboxRecord { enforcement: finished.enforcement, refusals });
        match finished.ending {
            Ending::Exited => decoder.finish(finished.status).map_err(Error::failed),
            Ending::TimedOut => self.timed_out(&session.folders.output),
            Ending::Cancelled => Err(Error::stopped()),
            limit => Err(Error::failed(format!("the agent {limit}"))),
        }
    }

    /// A failure, unless the agent's settings have a result for the occasion.
    fn timed_out(&mut self, output: &std::path::Path) -> Result<(), Error> {
        let why = format!(
            "the agent reached its time limit of {} s; raise timeout_minutes in harness/{}.yaml if it needs longer",
            self.def.timeout.as_secs(),
            self.def.name
        );
        let result = &self.def.settings.get("on_timeout").ok_or_else(|| Error::failed(&why))?.value;
        self.set_aside(&output.join(RESULT_FILE));
        subject::adopt(output, result).ok_or_else(|| Error::failed(&why))?;
        self.warn(&why);
        Ok(())
    }

    /// The report that stands if this process is killed. The run's own replaces it, and warns if
    /// it cannot be written.
    fn leave_report(&self, usage: Usage) {
        let report = Report {
            reason: Some("the run was killed, or has not ended yet".to_owned()),
            agent: self.report.agent.clone(),
            target: self.report.target.clone(),
            run_dir: self.report.run_dir.clone(),
            model: self.report.model.clone(),
            usage,
            ..Report::default()
        };
        self.dir.write_json(run_dir::REPORT, &report).ok();
    }

    /// Moves a result that will not be used into the run directory, so that no later attempt
    /// inherits it, and returns its text.
    fn set_aside(&self, file: &std::path::Path) -> Option<String> {
        let bytes = run_dir::read_regular(file, run_dir::MAX_RESULT_BYTES).ok();
        std::fs::remove_file(file).or_else(|_| std::fs::remove_dir_all(file)).ok();
        let text = self.host.masker.mask(&String::from_utf8_lossy(&bytes?)).into_owned();
        self.dir.write(run_dir::REJECTED_RESULT, text.as_bytes()).ok();
        Some(text)
    }
}

fn feedback(problems: &[String], rejected: Option<&str>) -> String {
    let mut text = "## Your earlier attempt\nIt left no valid result:\n".to_owned();
    text.extend(problems.iter().map(|problem| format!("- {problem}\n")));
    match rejected {
        Some(result) => {
            let quoted = text::fenced("text", text::truncate(result, QUOTED_RESULT_BYTES));
            text + &format!("Correct this and submit it again; do not redo the work.\n{quoted}\n")
        }
        None => {
            text + "Any changes that you made to the repository are still there. Finish, and submit the result.\n"
        }
    }
}
