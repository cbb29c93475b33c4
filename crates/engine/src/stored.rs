//! `apply` and `undo`: the commands that take a directory which an earlier process left.

use std::path::Path;
use std::sync::Arc;

use harness_model::Error;
use harness_model::job::{Cause, Job, Pins};
use harness_model::run::Mode;
use harness_publish::Undone;
use harness_record::Report;
use harness_record::flow_state::State;
use harness_record::run_dir::{RunDir, folders_in};

use crate::context::{Needs, ProjectContext};
use crate::flow::{self, Flow};
use crate::hooks::Extensions;
use crate::host::Host;
use crate::options::Options;
use crate::run::Runner;

/// Makes the writes that a directory calls for, be it a flow's or one agent's.
pub async fn apply(
    host: &Arc<Host>,
    extensions: Extensions,
    path: &Path,
    options: &Options,
) -> Result<Report, Error> {
    let (job, state) = claimed(path)?;
    let job = Job { pins: Pins::default(), ..job };
    let ctx = &ProjectContext::open(host, &job.target, options, Needs::ConfigOnly).await?;
    let flow = match state {
        Some(state) => Flow::load(ctx, &ctx.config.flows()?, state.rule.as_deref(), &job)?,
        None => {
            let mut def = ctx.agent(&job.agent)?;
            if job.trigger.cause != Cause::ByHand {
                ctx.config.flows()?.confine(&mut def.grant, job.trigger.authority);
            }
            Flow::of_agent(def)
        }
    };
    Ok(flow::apply(Runner { ctx, options, extensions }, &flow, &job, path).await?.report)
}

pub async fn undo(host: &Host, path: &Path, mode: Mode) -> Result<Undone, Error> {
    let (job, state) = claimed(path)?;
    let steps = state.map(|_| folders_in(path));
    host.publisher.undo(&job, (path, steps.as_deref()), mode, || host.is_stopping()).await
}

/// The job that a directory says that it is of, and its state if it has several steps.
fn claimed(path: &Path) -> Result<(Job, Option<State>), Error> {
    match State::is_in(path) {
        true => State::read(path).map(|state| (state.job.clone(), Some(state))),
        false => Ok((RunDir::open(path)?.1.job, None)),
    }
}
