//! A run that someone starts from the command line, with the authority of their own token.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_forge::Readers;
use harness_model::Target;
use harness_model::job::Trigger;

use crate::{Error, Host, Needs, Options, ProjectContext, Report, flow, new_job};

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

pub async fn by_hand(
    host: &Arc<Host>,
    name: &str,
    target: Option<Named>,
    prompt: Option<String>,
    options: &Options,
) -> Result<Report, Error> {
    let target = match harness_stock::scribe::target_from(&host.env) {
        Some(project) if name == "scribe" && target.is_none() => project.map_err(Error::usage)?,
        _ => self::target(host, target, options).await?,
    };
    let prompt = prompt.map(|prompt| host.masker.mask(&prompt).into_owned());
    let job = new_job(name, target, Trigger::by_hand(prompt));
    let needs = if options.result.is_some() { Needs::ConfigOnly } else { Needs::Repository };
    let ctx = ProjectContext::open(host, &job.target, options, needs).await?;
    if flow::is_flow(&ctx.config, name)? {
        let report = flow::run_by_hand(&ctx, job.clone(), options).await;
        return Ok(Box::pin(ctx.go_on(&job, report, options)).await);
    }
    Ok(crate::run(&ctx, ctx.agent(name)?, job, options).await)
}

/// What was named, or else the project that the checkout's `origin` is.
pub async fn target(host: &Host, named: Option<Named>, options: &Options) -> Result<Target, Error> {
    let servers = host.forges.servers();
    match named {
        Some(Named::Local(target, _)) => return Ok(target),
        Some(Named::Address(address)) => return servers.parse(&address).map_err(Error::usage),
        None => {}
    }
    let origin = crate::git::origin_of(options.repo.as_ref().unwrap_or(&host.current_dir));
    let project = origin.and_then(|(host, path)| servers.project_at(&host, &path));
    project.map(Target::Project).ok_or_else(|| {
        Error::usage("this is no checkout of a repository on a configured forge; give its URL")
    })
}
