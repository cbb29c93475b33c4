//! Dispatch: from one CI event to the runs that it calls for.

mod artifact;
mod chain;
mod hand_off;
mod judge;
mod labels;
pub mod poll;
mod prefilter;
mod refusal;
mod router;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_model::event::Delivery;
use harness_model::flow::Rule;
use harness_model::job::{Cause, Job};

use harness_model::Target;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::labels::sync_labels;
use self::router::Router;

use crate::{Error, Host, Needs, Options, ProjectContext, Report};

/// GitHub sends no larger payload.
const MAX_EVENT_BYTES: u64 = 25 << 20;
/// A parsed value takes many times the room of its text. Each but the first follows a comma.
const MAX_EVENT_COMMAS: usize = 1_000_000;
const KILLED: &str = "the kill switch in config.yaml is on";

pub struct Request {
    pub event: PathBuf,
    pub event_name: String,
    /// `None` routes, runs and applies.
    pub stage: Option<Stage>,
    /// The one match that this CI job is for, as the route job gave it.
    pub only: Option<Match>,
    /// Where to put what CI may keep of the run directories.
    pub artifact: Option<PathBuf>,
    /// Its `out` is the folder that the run directories go in.
    pub options: Options,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Route,
    Agent,
    Apply,
}

/// One run to make. As an entry of a job matrix, it also tells CI how to queue that job.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Match {
    pub title: String,
    pub group: String,
    /// It ends the group's running job, and does not wait for it.
    pub supersedes: bool,
    pub artifact: String,
    /// The login that will write, for a job that holds no such token.
    pub identity: String,
    pub url: String,
    pub rule: Option<String>,
    /// How many runs of its chain came before.
    pub length: u32,
    pub job: Job,
    /// Why the command that asked for this is refused. Its job says so, and runs nothing.
    pub refusal: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Ruling {
    pub rule: String,
    pub matched: bool,
    pub why: Option<String>,
}

#[derive(Debug, Default)]
pub struct Routed {
    pub matches: Vec<Match>,
    /// The route job cannot write, so these get a job too.
    pub refusals: Vec<Match>,
    pub rulings: Vec<Ruling>,
    /// Why the rules that came nearest did not match, or why none was tried.
    notes: Vec<String>,
    capped: bool,
}

impl Routed {
    fn nothing(why: &str) -> Self {
        Self { notes: vec![why.to_owned()], ..Self::default() }
    }

    fn note(&mut self, rule: &Rule, why: Option<&String>, near: bool) {
        self.notes.extend(why.filter(|_| near).map(|why| format!("{}: {why}", rule.id)));
        self.rulings.push(Ruling {
            rule: rule.id.clone(),
            matched: why.is_none(),
            why: why.cloned(),
        });
    }

    pub fn reason(&self) -> String {
        let titles: Vec<&str> = self.matches.iter().map(|found| found.title.as_str()).collect();
        match (titles.is_empty(), self.notes.is_empty()) {
            (false, _) => format!("matched {}", titles.join(", ")),
            (true, false) => self.notes.join("; "),
            (true, true) => "no rule matches this event".to_owned(),
        }
    }
}

/// What matched, and the report of each run that followed, hand-offs included.
pub async fn dispatch(host: &Arc<Host>, request: &Request) -> Result<(Routed, Vec<Report>), Error> {
    let ended = route_and_run(host, request).await;
    chain::stand_down(request).and(ended)
}

async fn route_and_run(
    host: &Arc<Host>,
    request: &Request,
) -> Result<(Routed, Vec<Report>), Error> {
    let unread = |cause| Error::Usage(format!("{}: {cause}", request.event.display()));
    let text = read_event(&request.event).map_err(unread)?;
    let (delivery, default_branch) =
        harness_forge::read_delivery(&request.event_name, &text, &host.env).map_err(unread)?;
    let project = match &delivery {
        Delivery::Nothing(why) => return Ok((Routed::nothing(why), Vec::new())),
        Delivery::Event(event) => &event.project,
        Delivery::Manual { project, .. } | Delivery::HandOff { project, .. } => project,
    };
    let mut command = None;
    if let Delivery::Event(event) = &delivery {
        command = event.remark().filter(|remark| !remark.inline).map(|remark| remark.id);
        if let Some(routed) =
            prefilter::unmatched(host, event, default_branch, &request.options).await?
        {
            return Ok((routed, Vec::new()));
        }
    }
    let ctx = ProjectContext::open(
        host,
        &Target::Project(project.clone()),
        &request.options,
        Needs::ConfigOnly,
    )
    .await?;
    let router = Router::new(&ctx)?;
    let mut routed = match &request.only {
        Some(given) => confirm(&router, &delivery, given, request).await?,
        None if matches!(request.stage, Some(Stage::Agent | Stage::Apply)) => {
            return Err(Error::usage(
                "this stage needs --match, with an entry of the route stage's `matches`",
            ));
        }
        None => router.route(&delivery).await?,
    };
    let unknown = ctx.config.unknown_triggers();
    if routed.matches.is_empty()
        && routed.refusals.is_empty()
        && matches!(delivery, Delivery::Event(_))
        && !(unknown.is_empty() || request.only.is_some() || router.repository.kill_switch)
    {
        // The event may have been for one of them, and a failed job can be started again.
        return Err(Error::failed(unknown.join("; ")));
    }
    let reports = match request.stage {
        Some(Stage::Route) if request.options.dry_run => Vec::new(),
        Some(Stage::Route) => {
            router.pin_bases(&mut routed.matches, &request.options).await?;
            Vec::new()
        }
        _ => router.run_all(routed.matches.clone(), command, request).await,
    };
    if matches!(request.stage, None | Some(Stage::Apply)) {
        router.explain(&routed.refusals).await?;
    }
    Ok((routed, reports))
}

/// A job may have waited long in its queue, so its match is judged again.
async fn confirm(
    router: &Router<'_>,
    delivery: &Delivery,
    given: &Match,
    request: &Request,
) -> Result<Routed, Error> {
    let as_given = Routed { matches: vec![given.clone()], ..Routed::default() };
    if !given.job.target.project().same_as(&router.ctx.project) {
        return Err(Error::usage("--match is for another repository than the event"));
    }
    match request.stage {
        _ if router.repository.kill_switch => return Ok(Routed::nothing(KILLED)),
        _ if given.refusal.is_some() => {
            let why = given.refusal.as_deref().unwrap_or_default();
            return Ok(Routed { refusals: as_given.matches, ..Routed::nothing(why) });
        }
        Some(Stage::Apply) if chain::stood_down(request) => {
            return Ok(Routed::nothing("the agent job ran nothing"));
        }
        Some(Stage::Apply) => return Ok(as_given),
        _ if matches!(given.job.trigger.cause, Cause::Schedule | Cause::ByHand) => {
            return Ok(as_given);
        }
        _ => {}
    }
    let mut routed = router.route(delivery).await?;
    routed.matches.retain(|found| found.job.run == given.job.run);
    if request.stage == Some(Stage::Agent) && !routed.matches.is_empty() {
        // The apply job will hold the directory to the match as it was given.
        let moved = routed.matches[0].job.pins.head != given.job.pins.head;
        return Ok(if moved {
            Routed::nothing("the pull request's head has moved")
        } else {
            as_given
        });
    }
    Ok(routed)
}

pub fn read_event(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_EVENT_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|error| error.to_string())? as u64 > MAX_EVENT_BYTES {
        return Err(format!("it is larger than the limit of {} MiB", MAX_EVENT_BYTES >> 20));
    }
    if text.matches(',').nth(MAX_EVENT_COMMAS).is_some() {
        return Err(format!("it holds more values than the limit of {MAX_EVENT_COMMAS}"));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Sixteen hex digits that stand for `parts`.
pub fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}
