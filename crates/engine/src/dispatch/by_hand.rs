//! A run that someone starts from the command line, with the authority of their own token.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_forge::Readers;
use harness_git::{Git, UserCheckout};
use harness_model::job::Trigger;
use harness_model::run::Status;
use harness_model::{Error, Target};
use harness_record::Report;

use crate::context::{Needs, ProjectContext};
use crate::hooks::Extensions;
use crate::host::Host;
use crate::options::Options;
use crate::queue::Queue;
use crate::run::{Runner, new_job};

/// A target as it was typed.
pub enum Named {
    Address(String),
    /// A file or folder of a local forge, and that forge's folder.
    Local(Target, PathBuf),
}

impl Named {
    pub fn read(text: &str) -> Self {
        match harness_forge::local::locate(Path::new(text.trim())) {
            Some((forge, target)) => Self::Local(target, forge),
            None => Self::Address(text.to_owned()),
        }
    }

    pub fn local_forge(&self) -> Option<PathBuf> {
        match self {
            Self::Local(_, forge) => Some(forge.clone()),
            Self::Address(_) => None,
        }
    }
}

/// Gives one report for the run and all that it hands over to.
pub async fn by_hand(
    host: &Arc<Host>,
    extensions: Extensions,
    (name, target): (&str, Target),
    prompt: Option<String>,
    options: &Options,
) -> Result<Report, Error> {
    let prompt = prompt.map(|prompt| host.masker.mask(&prompt).into_owned());
    let job = new_job(name, target, Trigger::by_hand(prompt));
    let needs = if options.result.is_some() { Needs::ConfigOnly } else { Needs::Repository };
    let ctx = ProjectContext::open(host, &job.target, options, needs).await?;
    let queue = Queue::new(Runner { ctx: &ctx, options, extensions }, None, None);
    let whole = queue.run_by_hand(job).await.into_iter().reduce(|mut whole, mut later| {
        whole.absorb(&mut later);
        let (report, later) = (&mut whole.report, later.report);
        report.timings.total_ms += later.timings.total_ms;
        if report.status != Status::Failed {
            report.reason = later.reason;
            if later.status == Status::Failed {
                (report.status, report.misused) = (later.status, later.misused);
            }
        }
        whole
    });
    Ok(whole.unwrap_or_default().report)
}

/// What was named, or else the project that the checkout's `origin` is.
pub async fn target(host: &Host, named: Option<Named>, options: &Options) -> Result<Target, Error> {
    let servers = host.forges.servers();
    match named {
        Some(Named::Local(target, _)) => return Ok(target),
        Some(Named::Address(address)) => return servers.parse(&address).map_err(Error::usage),
        None => {}
    }
    let dir = host.current_dir.join(options.repo.clone().unwrap_or_default());
    let origin = UserCheckout::origin(&Git::new(&host.env), &dir).await;
    let project = origin.and_then(|(host, path)| servers.project_at(&host, &path));
    project.map(Target::Project).ok_or_else(|| {
        Error::usage("this is no checkout of a repository on a configured forge; give its URL")
    })
}
