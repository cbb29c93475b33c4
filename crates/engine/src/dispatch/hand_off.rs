//! A run's own effects, as events for the same router.

use harness_forge::Readers;
use harness_model::effect::{Effect, WorkflowRun};
use harness_model::event::{Chain, Event, Transition};
use harness_model::flow::Execution;
use harness_model::job::Job;
use harness_model::plan::{Plan, Subject};
use harness_model::pull::Verdict;
use harness_model::tracker::Permission;
use harness_model::{Item, ItemKind, labels};
use serde::{Deserialize, Serialize};

use super::{Request, Router, digest};
use crate::flow::{Ran, writes};
use crate::{Error, Options, ProjectContext, Report, Status};

const VERSION: u32 = 1;

/// Something that a run did. Between CI jobs it travels as a workflow's input.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HandOff {
    version: u32,
    kind: ItemKind,
    number: u64,
    transition: Transition,
    chain: Chain,
    /// The forge has no event for it, whatever the token.
    pub silent: bool,
}

impl HandOff {
    pub(super) fn read(sent: &str) -> Result<Self, Error> {
        let mut hand_off = serde_json::from_str::<Self>(sent)
            .ok()
            .filter(|read| read.version == VERSION)
            .ok_or_else(|| {
                Error::usage(
                    "the input `hand_off` is not one that this harness wrote; leave it empty",
                )
            })?;
        // Starting a workflow takes write access, and proves no more.
        hand_off.chain.authority = hand_off.chain.authority.min(Permission::Write);
        Ok(hand_off)
    }

    pub(super) fn length(&self) -> u32 {
        self.chain.length
    }
}

impl Router<'_> {
    /// What `ran` did in this project. Nothing, once it has asked for a person.
    pub(super) async fn hand_offs(
        &self,
        job: &Job,
        length: u32,
        ran: &Ran,
    ) -> Result<Vec<HandOff>, Error> {
        let (forges, project) = (&self.ctx.host.forges, &self.ctx.project);
        let mut happened: Vec<(Item, Transition, bool)> = Vec::new();
        for record in &ran.report.effects {
            let made = |key: &str| {
                ran.report.effects.iter().find(|other| other.step.key == key)?.created.clone()
            };
            let on = match (&record.step.on, &record.step.effect) {
                (Subject::Project(other), _) if !other.same_as(project) => None,
                (_, Effect::Push { branch, .. }) => forges
                    .code(project)?
                    .pull_from(project, branch)
                    .await?
                    .map(|pull| pull.issue.item),
                (Subject::Item(item), _) => Some(item.clone()),
                (Subject::Created(key), _) => made(key),
                (Subject::Project(_), _) => record.created.clone(),
            };
            let Some(item) = on.filter(|item| item.project.same_as(project)) else { continue };
            let each = |labels: &[String], make: fn(String) -> Transition| {
                labels.iter().cloned().map(make).collect::<Vec<_>>()
            };
            let transitions = match &record.step.effect {
                Effect::AddLabels { labels } if labels::contains(labels, labels::NEEDS_HUMAN) => {
                    return Ok(Vec::new());
                }
                Effect::AddLabels { labels } => each(labels, Transition::Labeled),
                Effect::RemoveLabels { labels } => each(labels, Transition::Unlabeled),
                Effect::CreateIssue { labels, .. } => {
                    [vec![Transition::Opened], each(labels, Transition::Labeled)].concat()
                }
                Effect::OpenPr(_) => vec![Transition::Opened],
                Effect::Push { .. } => vec![Transition::Synchronized],
                Effect::Close { .. } => vec![Transition::Closed],
                _ => Vec::new(),
            };
            happened.extend(
                transitions.into_iter().map(|transition| (item.clone(), transition, false)),
            );
        }
        if let Some(pull) = job.target.pull() {
            let reviewed = self.review_events(pull, ran).await?;
            happened
                .extend(reviewed.map(|(transition, silent)| (pull.clone(), transition, silent)));
        }
        let chain = Chain {
            authority: job.trigger.authority,
            authorised_at: job.trigger.authorised_at.or(Some(job.started_at)),
            length: length + 1,
        };
        let hand_off = |(item, transition, silent): (Item, _, _)| HandOff {
            version: VERSION,
            kind: item.kind,
            number: item.number,
            transition,
            chain: chain.clone(),
            silent,
        };
        Ok(happened.into_iter().map(hand_off).collect())
    }

    /// The forge takes our verdict on our own pull request as a mere comment, and cannot tell a
    /// personal token's from its owner's, so then it has no event that would start a fix.
    async fn review_events(
        &self,
        pull: &Item,
        ran: &Ran,
    ) -> Result<Option<(Transition, bool)>, Error> {
        let review = ran.report.effects.iter().find_map(|record| match &record.step.effect {
            Effect::Review(review) => Some(review),
            _ => None,
        });
        let verdict = match (ran.review.as_deref(), review) {
            (Some("stale-head"), _) => return Ok(Some((Transition::Synchronized, true))),
            (Some("request-changes"), _) => Verdict::RequestChanges,
            (Some("reject"), _) | (_, None) => return Ok(None),
            (_, Some(review)) => review.verdict,
        };
        let (tracker, code) = (self.tracker()?, self.ctx.host.forges.code(&pull.project)?);
        let (us, now, reviews) =
            futures_util::try_join!(tracker.identity(), code.pull(pull), code.reviews(pull))?;
        let id = reviews
            .iter()
            .rfind(|review| review.author.same_as(&us.user))
            .map_or(0, |review| review.id);
        let silent =
            verdict != Verdict::Comment && (!us.user.bot || us.user.same_as(&now.issue.author));
        Ok(Some((
            Transition::Reviewed { id, verdict, head: review.map(|review| review.head.clone()) },
            silent,
        )))
    }

    /// `None` if the item is gone.
    pub(super) async fn event_of(&self, hand_off: &HandOff) -> Result<Option<Event>, Error> {
        let project = self.ctx.project.clone();
        let item = Item { project, kind: hand_off.kind, number: hand_off.number };
        let Some(subject) = self.current(&item).await? else { return Ok(None) };
        let (us, now) = (self.tracker()?.identity().await?.user, jiff::Timestamp::now());
        let event = Event::inferred(subject, hand_off.transition.clone(), us, now);
        Ok(Some(Event { chain: Some(hand_off.chain.clone()), ..event }))
    }

    /// A job that can write runs no agent, so it starts its own workflow again. That is the one
    /// thing that a job token can start.
    pub(super) async fn send(&self, job: &Job, hand_off: &HandOff) -> Result<(), Error> {
        let (ctx, project) = (self.ctx, &self.ctx.project);
        let workflow = ctx.host.env.get("GITHUB_WORKFLOW_REF");
        let workflow = workflow.and_then(|path| path.split('@').next()?.rsplit('/').next());
        let sent = serde_json::to_string(hand_off).map_err(Error::failed)?;
        let key = format!("hand-off-{}", digest(&[&sent]));
        let start = Effect::StartWorkflow(WorkflowRun {
            name: workflow.unwrap_or("harness.yml").to_owned(),
            branch: self.tracker()?.project(project).await?.default_branch.unwrap_or_default(),
            inputs: [("hand_off".to_owned(), sent)].into(),
        });
        let plan = Plan::only(&key, project, start);
        writes::post(ctx, job, plan, false).await.map(drop)
    }
}

impl ProjectContext {
    /// Has a continuous flow that was run by hand go on as it would after an event. Gives one
    /// report for the whole chain. The later runs' directories go inside the first's.
    pub(crate) async fn go_on(&self, job: &Job, report: Report, options: &Options) -> Report {
        let mut ran = Ran { report, review: None };
        if !options.dry_run
            && ran.report.status == Status::Done
            && job.target.item().is_some()
            && let Err(error) = follow(self, job, &mut ran, options).await
        {
            ran.report.fail(&Error::failed(format!("the hand-off failed: {error}")));
        }
        ran.report
    }
}

async fn follow(
    ctx: &ProjectContext,
    job: &Job,
    ran: &mut Ran,
    options: &Options,
) -> Result<(), Error> {
    let router = Router::new(ctx)?;
    if router.flows.by_hand(&job.agent).is_none_or(|flow| flow.execution != Execution::Continuous) {
        return Ok(());
    }
    ctx.host.forges.forget();
    let mut next = Vec::new();
    for hand_off in router.hand_offs(job, 0, ran).await? {
        next.extend(router.route_hand_off(&hand_off).await?.matches);
    }
    let options = Options { out: ran.report.run_dir.clone(), ..options.clone() };
    let (event, event_name, stage, only, artifact) = Default::default();
    let request = Request { event, event_name, stage, only, artifact, options };
    for mut later in router.run_all(next, None, &request).await {
        ran.absorb(&mut later, false);
        let whole = &mut ran.report;
        whole.timings.total_ms += later.timings.total_ms;
        if whole.status != Status::Failed {
            whole.reason = later.reason;
            if later.status == Status::Failed {
                (whole.status, whole.misused) = (later.status, later.misused);
            }
        }
    }
    Ok(())
}
