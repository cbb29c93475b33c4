//! Running what matched, and then whatever those runs hand over to.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use harness_config::repository::Notify;
use harness_forge::Readers;
use harness_model::effect::{Effect, Reaction};
use harness_model::job::{Cause, Job};
use harness_model::plan::Plan;
use harness_model::tracker::Visibility;
use harness_model::{labels, text};

use super::artifact::{self, Keep};
use super::{Match, Request, Router, Stage};
use crate::context::ci_project;
use crate::flow::{Flow, Ran, writes};
use crate::{Error, Options, Progress, ProjectContext, Report, Status};

/// Left for the apply job when the agent job found that there was no longer anything to do.
const STOOD_DOWN: &str = "stood-down";

impl Router<'_> {
    /// `command` is the comment that asked for the first matches, if one did.
    pub(super) async fn run_all(
        &self,
        matches: Vec<Match>,
        command: Option<u64>,
        request: &Request,
    ) -> Vec<Report> {
        let mut started: BTreeSet<String> =
            matches.iter().map(|found| found.job.run.clone()).collect();
        let (mut queue, mut reports) = (VecDeque::from(matches), Vec::new());
        while let Some(found) = queue.pop_front() {
            let failed = |error: Error| {
                let (agent, target) = (Some(found.job.agent.clone()), Some(found.url.clone()));
                Report { agent, target, ..Report::from_error(&error) }
            };
            if self.ctx.host.is_stopping() {
                reports.push(failed(Error::stopped_early()));
                continue;
            }
            let writes = request.stage != Some(Stage::Agent);
            if writes {
                self.announce(&found.job, command).await;
            }
            let ran = self.run_one(&found, request).await;
            let mut ran = ran.unwrap_or_else(|error| Ran { report: failed(error), review: None });
            self.ctx.host.forges.forget();
            if writes && ran.report.status != Status::Failed {
                match self.follow(&found, &ran, request, &mut started).await {
                    Ok(next) => queue.extend(next),
                    Err(error) => {
                        ran.report.fail(&Error::failed(format!("the hand-off failed: {error}")))
                    }
                }
            }
            if writes {
                self.sign_off(&found.job, &ran.report).await;
            }
            reports.push(ran.report);
        }
        reports
    }

    async fn run_one(&self, found: &Match, request: &Request) -> Result<Ran, Error> {
        let name = format!("{}-{}", found.job.agent, found.job.run);
        let out = request.options.out.as_ref().map(|root| root.join(&name));
        let options = Options {
            out,
            dry_run: request.stage == Some(Stage::Agent),
            applied_later: request.stage == Some(Stage::Agent),
            ..request.options.clone()
        };
        let flow = Flow::new(self.ctx, &self.flows, found.rule.as_deref(), &found.job, &options)?;
        let ProjectContext { host, project, .. } = self.ctx;
        // Runs are kept by the repository whose CI this is.
        let keeper = request.artifact.as_ref().and_then(|_| ci_project(host));
        let keeper = keeper.as_ref().unwrap_or(project);
        let info = host.forges.tracker(keeper)?.project(keeper).await?;
        let public = info.visibility != Visibility::Private;
        // Notes, and what scribe's gates drop, are not for everyone who can read even a private
        // repository. Only an apply job's need of the result outweighs that.
        let publishable = match flow.reads_notes() {
            true => !public && request.stage == Some(Stage::Agent),
            false => !public || keeper.same_as(project),
        };
        if !publishable && request.stage == Some(Stage::Agent) {
            return Err(Error::usage(
                "a public repository's artifact may not hold meeting notes; run scribe without --split",
            ));
        }
        let ran = match request.stage {
            Some(Stage::Apply) => {
                flow.apply(options.out.as_deref().unwrap_or(Path::new(&name))).await?
            }
            _ => flow.run().await?,
        };
        if let (Some(from), Some(to), true) = (&ran.report.run_dir, &request.artifact, publishable)
        {
            let keep = match ran.report.status {
                _ if !(public || flow.reads_notes()) => Keep::Everything,
                Status::Done | Status::NoChange if !options.dry_run => Keep::ForUndo,
                _ => Keep::ForApply,
            };
            artifact::save(self.ctx, from, &to.join(name), keep)?;
        }
        Ok(ran)
    }

    /// The matches that `ran` hands over to in this process.
    async fn follow(
        &self,
        found: &Match,
        ran: &Ran,
        request: &Request,
        started: &mut BTreeSet<String>,
    ) -> Result<Vec<Match>, Error> {
        let mut next = Vec::new();
        for hand_off in self.hand_offs(&found.job, found.length, ran).await? {
            let mut routed = self.route_hand_off(&hand_off).await?;
            if routed.capped {
                self.ask_for_a_person(&found.job, &routed.reason()).await;
                return Ok(Vec::new());
            }
            routed.matches.retain(|found| started.insert(found.job.run.clone()));
            if request.stage != Some(Stage::Apply) {
                next.extend(routed.matches);
            } else if !routed.matches.is_empty() {
                self.send(&found.job, &hand_off).await?;
            }
        }
        Ok(next)
    }

    async fn ask_for_a_person(&self, job: &Job, why: &str) {
        self.ctx.host.progress(&job.agent, Progress::Warning(why));
        self.courtesy(job, "cap-label", Effect::add_label(labels::NEEDS_HUMAN)).await;
        let body = format!("The agents have stopped, because {why}. A command starts them again.");
        self.courtesy(job, "cap", Effect::comment(body)).await;
    }

    async fn announce(&self, job: &Job, command: Option<u64>) {
        if job.trigger.cause == Cause::Command && command.is_some() {
            let eyes = Effect::React { reaction: Reaction::Eyes, comment: command, remove: false };
            self.courtesy(job, "seen", eyes).await;
        }
        if self.repository.status_notifications.comment.start == Notify::Enabled {
            let body = format!("The {} run has started.{}", job.agent, self.link());
            self.courtesy(job, "started", Effect::comment(body)).await;
        }
    }

    async fn sign_off(&self, job: &Job, report: &Report) {
        let reason = report.reason.as_deref().unwrap_or_default();
        if report.status == Status::Failed && report.run_dir.is_none() {
            // It failed before it had begun, so nothing else has told the forge.
            let body = format!(
                "**The {} run could not start.**\n\n{}\n\nA maintainer needs to correct the set-up.{}",
                job.agent,
                text::fenced("text", text::truncate(reason, 4000)),
                self.link()
            );
            self.courtesy(job, harness_model::marker::FAILURE_KEY, Effect::comment(body)).await;
        } else if report.status != Status::Failed
            && self.repository.status_notifications.comment.completion == Notify::Enabled
        {
            let body = format!(
                "The {} run has finished: {}.{}",
                job.agent,
                text::inline(reason),
                self.link()
            );
            self.courtesy(job, "finished", Effect::comment(body)).await;
        }
    }

    fn link(&self) -> String {
        let link = self.ctx.host.ci_link();
        link.map(|link| format!(" [Its log]({link}) has more.")).unwrap_or_default()
    }

    /// A write on the job's item whose failure stops nothing.
    async fn courtesy(&self, job: &Job, key: &str, effect: Effect) {
        let (Some(item), host) = (job.target.item(), &self.ctx.host) else { return };
        if let Err(error) = writes::post(self.ctx, job, Plan::only(key, item, effect), false).await
        {
            host.progress(&job.agent, Progress::Warning(&host.masker.mask(&error.to_string())));
        }
    }
}

/// The apply job always downloads an artifact, so the agent job always leaves one.
pub(super) fn stand_down(request: &Request) -> Result<(), Error> {
    let dir =
        request.artifact.iter().filter(|dir| request.stage == Some(Stage::Agent) && !dir.exists());
    dir.into_iter().try_for_each(|dir| crate::run_dir::write_files(dir, [(STOOD_DOWN, &b"\n"[..])]))
}

pub(super) fn stood_down(request: &Request) -> bool {
    request.options.out.as_ref().is_some_and(|dir| dir.join(STOOD_DOWN).exists())
}
