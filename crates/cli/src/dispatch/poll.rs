//! `harness poll`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::PossibleValuesParser;
use harness_engine::Host;
use harness_engine::dispatch::poll::{self, Request, Ticket, Work};
use harness_engine::dispatch::read_event;
use harness_forge::{Ci, Dialect, poll_hint};
use harness_model::{Env, Error, ForgeKind, Project, text};
use harness_record::Report;

use super::{Running, gitlab, report};
use crate::session::with_host;
use crate::summary::{complain, print_json};

#[derive(clap::Args)]
pub(crate) struct Poll {
    #[arg(value_parser = PossibleValuesParser::new(polled().map(|(name, _)| name)), ignore_case = true)]
    forge: String,
    /// The project's path, or its key on Jira [default on GitLab: $CI_PROJECT_PATH]
    #[arg(long)]
    project: Option<String>,
    /// A GitLab webhook's payload, of which only an item's number is used [default: $TRIGGER_PAYLOAD]
    #[arg(long, value_name = "FILE")]
    event: Option<PathBuf>,
    /// Run nothing; write a GitLab child pipeline with a job for each run
    #[arg(long, value_name = "FILE", group = "work", conflicts_with = "dry_run")]
    pipeline: Option<PathBuf>,
    /// Make one run that an earlier poll claimed
    #[arg(long, group = "work")]
    ticket: Option<Ticket>,
    /// In place of a poll, start the rules that have this schedule
    #[arg(long, value_name = "CRON", group = "work")]
    schedule: Option<String>,
    /// Say what would run; run and record nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub(super) running: Running,
}

fn polled() -> impl Iterator<Item = (&'static str, ForgeKind)> {
    ForgeKind::ALL.iter().filter_map(|&forge| Some((Dialect::of(forge).polled_as?, forge)))
}

impl Poll {
    /// What `harness dispatch` comes to on GitLab, where anyone with a trigger token can make up
    /// an event.
    pub(super) fn after(event: Option<PathBuf>, dry_run: bool, running: Running) -> Self {
        let (forge, project) = ("gitlab".to_owned(), None);
        Self {
            forge,
            project,
            event,
            pipeline: None,
            ticket: None,
            schedule: None,
            dry_run,
            running,
        }
    }

    pub(super) fn run(self, env: Env) -> Result<u8, Error> {
        let forge = polled().find(|(name, _)| name.eq_ignore_ascii_case(&self.forge));
        let (_, forge) =
            forge.ok_or_else(|| Error::Usage(format!("{} is not polled", self.forge)))?;
        let project = match &self.project {
            Some(path) => Project::new(forge, path.trim()).map_err(Error::usage)?,
            None => Ci::on(forge, &env)
                .project
                .ok_or_else(|| Error::usage("no project is named; give --project"))?,
        };
        let work = match (self.ticket, self.schedule) {
            (Some(ticket), _) => Work::Ticket(ticket),
            (_, Some(cron)) => Work::Schedule(cron.trim().to_owned()),
            _ => Work::Poll {
                hint: poll_hint(&project, &env, self.event.as_deref(), read_event)
                    .map_err(Error::Usage)?,
                fan_out: self.pipeline.is_some(),
            },
        };
        let Running { places, out, artifact, json, agent } = self.running;
        let options = agent.over(harness_engine::Options {
            out,
            mode: harness_model::run::Mode::dry_run_if(self.dry_run),
            ..places.options()
        })?;
        let request = Request { project, work, artifact, options };
        let work =
            async |host: &Arc<Host>| poll::poll(host, harness_compat::EXTENSIONS, &request).await;
        let polled = with_host(env, places.local_forge, work)?;
        if let Some(path) = &self.pipeline {
            let jobs = gitlab::child_pipeline(&request.project, &polled.tickets);
            std::fs::write(path, jobs).map_err(|error| {
                Error::failed(format!("cannot write {}: {error}", path.display()))
            })?;
        }
        if json {
            let mut shown = report::as_json(&polled.routed, &polled.reports);
            shown["problems"] = polled.problems.clone().into();
            print_json(&shown);
        } else {
            report::print(&polled.routed, &polled.reports, false);
        }
        report::print_failures(&polled.reports);
        for problem in &polled.problems {
            complain(&format!("left for a later poll: {}", text::log_line(problem)));
        }
        // A failed job would keep its child pipeline from starting.
        let unfinished = !polled.problems.is_empty() && polled.tickets.is_empty();
        Ok(polled.reports.iter().map(Report::exit_status).fold(unfinished.into(), u8::max))
    }
}
