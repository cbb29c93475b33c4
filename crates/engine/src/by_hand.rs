//! A run that someone starts from the command line, with the authority of their own token.

use std::path::PathBuf;
use std::sync::Arc;

use harness_forge::Readers;
use harness_model::Target;
use harness_model::job::Trigger;

use crate::{Error, Host, Needs, Options, Report, Site, new_job};

/// A target as it was typed.
pub enum Named {
    Address(String),
    /// A file or folder of a local forge, and that forge's folder.
    Local(Target, PathBuf),
}

impl Named {
    pub fn read(text: &str) -> Self {
        Self::Address(text.to_owned())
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
    let target = match target {
        Some(Named::Local(target, _)) => target,
        Some(Named::Address(address)) => {
            host.forges.servers().parse(&address).map_err(Error::usage)?
        }
        None => return Err(Error::Usage(format!("{name} needs a target, such as an issue's URL"))),
    };
    let job = new_job(name, target, Trigger::by_hand(prompt));
    let needs = if options.result.is_some() { Needs::ConfigOnly } else { Needs::Repository };
    let site = Site::open(host, &job.target, options, needs).await?;
    Ok(crate::run(&site, site.agent(name)?, job, options).await)
}
