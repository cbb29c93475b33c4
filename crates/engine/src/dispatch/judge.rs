//! The router's second stage needs facts: the item as it is now, who the actor is, and whether
//! the event has been dealt with already.

use futures_util::future::{join_all, try_join};
use futures_util::{join, try_join};
use harness_forge::{ForgeError, ForgeRead, Readers};
use harness_model::event::{Branches, Chain, Command, Event, Subject, Transition};
use harness_model::flow::{Execution, Rule};
use harness_model::job::{Cause, Job, Pins};
use harness_model::marker::Marker;
use harness_model::route::{self, Actor, Candidate};
use harness_model::tracker::{Happened, HistoryEntry, Identity, Permission, Query, User};
use harness_model::{Item, ItemKind, Target, labels};
use jiff::{SignedDuration, Timestamp};

use super::{Router, digest};
use crate::Error;

/// How long after a label was added another label's event may still stand in for its own.
const RECOVERY: SignedDuration = SignedDuration::from_hours(1);
/// How near in time to a label a marker must be to have come from the same run.
const SAME_RUN: SignedDuration = SignedDuration::from_mins(10);

pub(super) const GONE: &str = "it no longer exists";
pub(super) const DEALT_WITH: &str = "an earlier run has dealt with this";

/// A job, or why there is none.
pub(super) type Verdict = Result<Job, String>;

/// One of our own markers on an item.
struct Trace {
    marker: Marker,
    at: Timestamp,
}

impl Router<'_> {
    pub(super) fn tracker(&self) -> Result<&dyn ForgeRead, Error> {
        Ok(self.ctx.host.forges.tracker(&self.ctx.project)?)
    }

    /// The item as it is now, or `None` if it is gone.
    pub(super) async fn current(&self, item: &Item) -> Result<Option<Subject>, Error> {
        let forges = &self.ctx.host.forges;
        let url = forges.servers().item_url(item);
        let subject = match item.kind {
            ItemKind::Pull => {
                forges.code(&item.project)?.pull(item).await.map(|pull| Subject::of_pull(pull, url))
            }
            ItemKind::Issue => {
                self.tracker()?.issue(item).await.map(|issue| Subject::of_issue(issue, url))
            }
        };
        match subject {
            Err(ForgeError::NotFound(_)) => Ok(None),
            subject => Ok(Some(subject?)),
        }
    }

    pub(super) async fn judge(&self, rule: &Rule, candidate: Candidate) -> Result<Verdict, Error> {
        let Candidate { mut event, recovered } = candidate;
        let Some(item) = event.subject.as_ref().map(|subject| subject.item.clone()) else {
            let target = Target::Project(event.project.clone());
            return Ok(route::admit(rule, &event, &Actor::Clock, None)
                .map(|trigger| self.job(rule, target, trigger, &self.occasion())));
        };
        let tracker = self.tracker()?;
        // Reads are remembered, so these save the later ones their round trips.
        let ahead = async {
            join!(tracker.comments(&item), self.level(&event.actor), self.history(&event, &item))
        };
        let (read, (.., history)) =
            join!(try_join(self.current(&item), async { Ok(tracker.identity().await?) }), ahead);
        let (Some(subject), us) = read? else { return Ok(Err(GONE.into())) };
        if let Err(why) = date_label(&mut event, &history, recovered) {
            return Ok(Err(why));
        }
        let traces = self.traces(&subject, &us).await?;
        let author = match rule.gate.opened_by {
            Some(_) if !self.is_ours(&event, &subject, &us) => {
                Some(self.level(&subject.author).await?)
            }
            _ => None,
        };
        event.subject = Some(subject);
        let actor = match self.actor(rule, &event, &us, &traces).await? {
            Ok(actor) => actor,
            Err(why) => return Ok(Err(why)),
        };
        let trigger = match route::admit(rule, &event, &actor, author) {
            Ok(trigger) => trigger,
            Err(why) => return Ok(Err(why)),
        };
        let occasion =
            occasion(&event, trigger.cause == Cause::HandOff || may_be_own(&event, &us, &traces));
        let mut job = self.job(rule, Target::Item(item), trigger, &occasion);
        job.pins = Pins {
            head: event.branches().map(|branches| branches.head_sha.clone()),
            ..Pins::default()
        };

        // Someone who runs a CI job again means it.
        let repeated =
            self.ctx.host.env.get("GITHUB_RUN_ATTEMPT").is_some_and(|attempt| attempt != "1");
        let dealt_with = traces.iter().any(|Trace { marker, at }| {
            let since_label = recovered && event.at.is_some_and(|added| *at >= added);
            marker.stamp.as_ref().is_some_and(|stamp| {
                (stamp.run.starts_with(&job.run) && !repeated)
                    || (since_label && stamp.agent == job.agent)
            })
        });
        if dealt_with {
            return Ok(Err(DEALT_WITH.into()));
        }
        Ok(self.within_rate(&event, &history).await.map(|()| job))
    }

    pub(super) fn job(
        &self,
        rule: &Rule,
        target: Target,
        mut trigger: harness_model::job::Trigger,
        occasion: &str,
    ) -> Job {
        let name = &rule.routine.name;
        trigger.instruction =
            trigger.instruction.map(|text| self.ctx.host.masker.mask(&text).into_owned());
        // Rules that start the same agent on the same occasion start it once.
        let alone = rule.routine.steps.len() == 1 && rule.routine.agents().next().is_some();
        let run = digest(&[
            if alone { name } else { &rule.id },
            &target.to_string().to_lowercase(),
            occasion,
        ]);
        Job { run, ..crate::new_job(name, target, trigger) }
    }

    /// What sets a scheduled or manual run apart from the others, the same in each of its CI jobs.
    pub(super) fn occasion(&self) -> String {
        self.ctx
            .host
            .env
            .get("GITHUB_RUN_ID")
            .map_or_else(|| Timestamp::now().to_string(), str::to_owned)
    }

    /// A failed lookup denies. One that may yet succeed also fails the job, or the event would be
    /// lost in silence.
    pub(super) async fn level(&self, user: &User) -> Result<Permission, Error> {
        if user.bot {
            return Ok(Permission::None);
        }
        match self.tracker()?.permission(&self.ctx.project, user).await {
            Err(error) if error.may_pass() || matches!(error, ForgeError::Unauthorised(_)) => {
                Err(error.into())
            }
            level => Ok(level.unwrap_or(Permission::None)),
        }
    }

    async fn history(&self, event: &Event, item: &Item) -> Vec<HistoryEntry> {
        match (self.tracker(), &event.transition) {
            (Ok(tracker), Transition::Labeled(_) | Transition::Edited) => {
                tracker.history(item).await.unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }

    /// Whether one of our bots opened it. The owner of a personal token opens things too.
    fn is_ours(&self, event: &Event, subject: &Subject, us: &Identity) -> bool {
        let proven = if us.job_token {
            // Any workflow may copy a stranger's text, marker and all. A branch takes push access.
            let own_branch =
                |it: &Branches| it.fork == Some(false) && it.head.starts_with("agent/");
            let just_opened = event.chain.is_some() && event.transition == Transition::Opened;
            just_opened || subject.branches.as_ref().is_some_and(own_branch)
        } else {
            us.user.bot || us.marker(&subject.author, &subject.body).is_some()
        };
        self.ctx.scope.lists_bot(&subject.author) || (proven && us.user.same_as(&subject.author))
    }

    async fn traces(&self, subject: &Subject, us: &Identity) -> Result<Vec<Trace>, Error> {
        let (tracker, item) = (self.tracker()?, &subject.item);
        let linked = async {
            Ok(if subject.is_pull() {
                Vec::new()
            } else {
                tracker.linked_pulls(item).await.unwrap_or_default()
            })
        };
        let (comments, linked) = try_join!(tracker.comments(item), linked)?;
        let ours =
            linked.iter().filter(|pull| pull.author.same_as(&us.user)).map(|pull| &pull.item);
        let own = us.user.same_as(&subject.author).then_some(item);
        let items = join_all(ours.chain(own).map(|item| tracker.issue(item))).await;
        let bodies =
            items.iter().flatten().map(|issue| (&issue.author, &issue.body, issue.created_at));
        let comments =
            comments.iter().map(|comment| (&comment.author, &comment.body, comment.updated_at));
        let trace = |(author, body, at): (_, &String, _)| {
            Some(Trace { marker: us.marker(author, body)?.0, at })
        };
        Ok(bodies.chain(comments).filter_map(trace).collect())
    }

    /// Whether our effects reach `rule` in this process, and not as the forge's events.
    pub(super) fn is_continuous(rule: &Rule, us: &Identity) -> bool {
        match rule.routine.execution {
            Execution::Auto => us.job_token,
            execution => execution == Execution::Continuous,
        }
    }

    async fn actor(
        &self,
        rule: &Rule,
        event: &Event,
        us: &Identity,
        traces: &[Trace],
    ) -> Result<Result<Actor, String>, Error> {
        let chain = |authority, authorised_at| {
            Actor::HandOff(Chain { authority, authorised_at, length: 1 })
        };
        // An issue that a run filed under a person's token must not gain that person's level.
        let filed = event.transition == Transition::Opened
            && event
                .subject
                .as_ref()
                .is_some_and(|it| !it.is_pull() && us.marker(&it.author, &it.body).is_some());
        let own = filed || (us.user.bot && us.user.same_as(&event.actor));
        Ok(Ok(match &event.chain {
            Some(chain) => Actor::HandOff(chain.clone()),
            None if own && us.job_token => {
                return Ok(Err("any workflow can act with the job token".into()));
            }
            None if own && Self::is_continuous(rule, us) => {
                return Ok(Err("the run that did this has handed over by itself".into()));
            }
            None if own => {
                let (authority, authorised_at) = self.inherited(rule, event, us, traces).await?;
                chain(authority.min(Permission::Write), authorised_at.or(event.at))
            }
            None if self.ctx.scope.lists_bot(&event.actor) => chain(Permission::Write, event.at),
            None if event.actor.bot => Actor::OtherBot,
            None if may_be_own(event, us, traces) => {
                let (inherited, _) = self.inherited(rule, event, us, traces).await?;
                Actor::Person(self.level(&event.actor).await?.min(inherited))
            }
            None => Actor::Person(self.level(&event.actor).await?),
        }))
    }

    /// The level of the run that caused an event, and when that run's chain was authorised.
    async fn inherited(
        &self,
        rule: &Rule,
        event: &Event,
        us: &Identity,
        traces: &[Trace],
    ) -> Result<(Permission, Option<Timestamp>), Error> {
        let recorded = authorities_near(event, traces);
        // No run is let make these writes with less.
        let proven = match (&event.transition, &event.subject) {
            (Transition::Reviewed { id, .. }, Some(Subject { item, .. })) => {
                let reviews = self.ctx.host.forges.code(&item.project)?.reviews(item).await?;
                let marker = reviews
                    .iter()
                    .find(|review| review.id == *id)
                    .and_then(|review| us.marker(&review.author, &review.body));
                // Every review of ours is marked, so one that is not is the App's own, as a listed bot's would be.
                return Ok(marker
                    .and_then(|(marker, _)| authority_of(&marker))
                    .unwrap_or((Permission::Write, None)));
            }
            (Transition::Labeled(_), _) if rule.when.label.is_some() => rule.gate.permission,
            (Transition::Opened | Transition::Synchronized, Some(subject)) if subject.is_pull() => {
                Permission::Write
            }
            _ => Permission::None,
        };
        let least = recorded
            .filter(|(level, _)| *level >= proven)
            .min_by_key(|(level, at)| (*level, std::cmp::Reverse(*at)));
        Ok(least.unwrap_or((proven, None)))
    }

    /// The forge is the only memory, so this counts what it shows: the items that the actor opened,
    /// their commands on any item, or their replies, labels and edits on this one.
    async fn within_rate(&self, event: &Event, history: &[HistoryEntry]) -> Result<(), String> {
        let (Some(subject), None, Ok(tracker)) = (&event.subject, &event.chain, self.tracker())
        else {
            return Ok(());
        };
        let limit = self.repository.rate_limit;
        let since = event.at.unwrap_or_else(Timestamp::now)
            - SignedDuration::from_mins(limit.minutes.into());
        let counts = |who: &User, at: Timestamp| who.same_as(&event.actor) && at > since;
        let count = match &event.transition {
            Transition::Opened if !event.actor.bot => {
                let (author, updated_since) = (Some(event.actor.login.clone()), Some(since));
                let query = Query {
                    author,
                    updated_since,
                    ..Query::newest(subject.item.kind, limit.runs.saturating_add(1))
                };
                let opened = tracker.search(&event.project, &query).await.unwrap_or_default();
                opened.iter().filter(|item| counts(&item.author, item.created_at)).count()
            }
            Transition::Commented(remark) => {
                let mut comments = tracker.comments(&subject.item).await.unwrap_or_default();
                let is_command = |body: &str| Command::parse(body).is_some();
                if is_command(&remark.body) {
                    let anywhere = tracker.recent_comments(&event.project, since).await;
                    comments.extend(anywhere.unwrap_or_default());
                }
                // What came later does not count against it, however long it waited in a queue.
                comments.retain(|comment| remark.inline || comment.id <= remark.id);
                comments.sort_by_key(|comment| comment.id);
                comments.dedup_by_key(|comment| comment.id);
                let alike = |body: &str| {
                    Marker::split(body).is_none() && is_command(body) == is_command(&remark.body)
                };
                let typed = comments.iter().filter(|comment| alike(&comment.body));
                typed.filter(|comment| counts(&comment.author, comment.created_at)).count()
            }
            transition => {
                let alike = history.iter().filter(|entry| match (&entry.what, transition) {
                    (Happened::Labeled(added), Transition::Labeled(label)) => {
                        labels::same(added, label)
                    }
                    (Happened::BodyEdited | Happened::Renamed(_), Transition::Edited) => true,
                    _ => false,
                });
                alike.filter(|entry| counts(&entry.actor, entry.at)).count()
            }
        };
        if count <= limit.runs {
            return Ok(());
        }
        Err(format!(
            "{} is over the rate limit of {} in {} minutes",
            event.actor.login, limit.runs, limit.minutes
        ))
    }
}

/// The forge cannot tell a personal token's writes from its owner's. One that comes with a run's
/// marker is taken for that run's, so that it cannot gain the owner's level.
fn may_be_own(event: &Event, us: &Identity, traces: &[Trace]) -> bool {
    use Transition::{Closed, Labeled, Unlabeled};
    matches!(event.transition, Labeled(_) | Unlabeled(_) | Closed)
        && us.user.same_as(&event.actor)
        && authorities_near(event, traces).next().is_some()
}

fn authorities_near(
    event: &Event,
    traces: &[Trace],
) -> impl Iterator<Item = (Permission, Option<Timestamp>)> {
    let near =
        |trace: &&Trace| event.at.is_some_and(|at| at.duration_since(trace.at).abs() <= SAME_RUN);
    traces.iter().filter(near).filter_map(|trace| authority_of(&trace.marker))
}

fn authority_of(marker: &Marker) -> Option<(Permission, Option<Timestamp>)> {
    let authority = serde_json::from_value(marker.facts.get("authority")?.as_str().into()).ok()?;
    Some((authority, marker.facts.get("authorised_at").and_then(|at| at.parse().ok())))
}

/// Takes the time of a label's event from the history, so that every way of hearing of it gives
/// one run. A recovered event takes its actor from there too.
fn date_label(event: &mut Event, history: &[HistoryEntry], recovered: bool) -> Result<(), String> {
    let Transition::Labeled(label) = &event.transition else { return Ok(()) };
    let added = history
        .iter()
        .rfind(|entry| matches!(&entry.what, Happened::Labeled(name) if labels::same(name, label)));
    let recent =
        |entry: &HistoryEntry| event.at.is_none_or(|at| at.duration_since(entry.at) <= RECOVERY);
    match added
        .filter(|entry| if recovered { recent(entry) } else { entry.actor.same_as(&event.actor) })
    {
        Some(entry) => (event.actor, event.at) = (entry.actor.clone(), Some(entry.at)),
        None if recovered => return Err(format!("`{label}` was not added lately")),
        None => {}
    }
    Ok(())
}

/// The same for two deliveries of one event, and for all the events that announce one commit.
fn occasion(event: &Event, handed_over: bool) -> String {
    let head = event.branches().map(|branches| branches.head_sha.as_str());
    match (&event.transition, head) {
        (Transition::Commented(remark), _) => format!("comment {}", remark.id),
        (Transition::Opened | Transition::Synchronized, Some(head)) => format!("head {head}"),
        (Transition::Labeled(label), Some(head))
            if handed_over && labels::same(label, labels::READY_FOR_REVIEW) =>
        {
            format!("head {head}")
        }
        (Transition::Opened, None) => "opened".to_owned(),
        (Transition::Reviewed { id, .. }, head) => {
            format!("review {id} {}", head.unwrap_or_default())
        }
        (Transition::Labeled(label), _) => format!("label {} {:?}", label.to_lowercase(), event.at),
        (transition, _) => format!("{transition:?} {:?}", event.at),
    }
}
