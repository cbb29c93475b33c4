//! Scribe: carries what a meeting decided into the backlog, and leaves the people out.

mod context;

mod plan;
mod privacy;
mod sources;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use futures_util::try_join;
use harness_forge::{ForgeError, ForgeRead};
use harness_model::agent::AgentDef;
use harness_model::run::Mode as RunMode;
use harness_model::target::TargetError;
use harness_model::tracker::{Comment, Query, State, User, Visibility};
use harness_model::{Env, Item, ItemKind, Project, Target};

use crate::knobs::Knobs;
use crate::traits::{DefaultTarget, Output, Stock, Traits};
use crate::{Agent, Error, Gathered, Planner, Run, Work};

const WEBHOOK_VARIABLE: &str = "SCRIBE_SLACK_WEBHOOK_URL";
/// How many of the newest issues a new one's title is compared with.
const COMPARED: usize = 300;

#[derive(Clone)]
struct Scribe {
    repo: Option<String>,
    /// `None` refuses to run, so that nobody publishes by oversight.
    dry_run: Option<bool>,
    paths: Vec<String>,
    search: Option<String>,
    name_filter: Option<String>,
    lookback_hours: u32,
    min_confidence: f64,
    mode: Mode,
    notifies: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    All,
    CommentsOnly,
    NewIssuesOnly,
}

pub(crate) const STOCK: Stock = Stock {
    name: "scribe",
    build,
    traits: Traits {
        output: Output::Private,
        default_target: DefaultTarget::FromEnv(target_from),
        ..Traits::NONE
    },
};

fn build(_def: &AgentDef, knobs: &mut Knobs) -> Box<dyn Agent> {
    let modes = [
        ("all", Mode::All),
        ("comments_only", Mode::CommentsOnly),
        ("new_issues_only", Mode::NewIssuesOnly),
    ];
    let share = |text: &str| {
        let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        share.ok_or_else(|| "a number from 0 to 1".to_owned())
    };
    let hours = |text: &str| text.parse::<u16>().map_err(|_| "a whole number of hours".to_owned());
    Box::new(Scribe {
        repo: knobs.text("repo", "SCRIBE_REPO"),
        dry_run: knobs.text("dry_run", "SCRIBE_DRY_RUN").map(|text| text != "false"),
        paths: knobs
            .text("notes", "SCRIBE_NOTES")
            .as_deref()
            .map(crate::knobs::split_list)
            .unwrap_or_default(),
        search: knobs.text("search_query", "SCRIBE_SEARCH_QUERY"),
        name_filter: knobs.text("name_filter", "SCRIBE_NAME_FILTER"),
        lookback_hours: knobs
            .parse("lookback_hours", "SCRIBE_LOOKBACK_HOURS", hours)
            .map_or(3, u32::from),
        min_confidence: knobs
            .parse("min_confidence", "SCRIBE_MIN_CONFIDENCE", share)
            .unwrap_or(0.6),
        mode: knobs.choice("mode", "SCRIBE_MODE", &modes).unwrap_or(Mode::All),
        notifies: knobs.is_in_env(WEBHOOK_VARIABLE),
    })
}

/// The project that `SCRIBE_REPO` names, for a command line that names none.
fn target_from(env: &Env) -> Option<Result<Target, TargetError>> {
    let path = env.get("SCRIBE_REPO")?;
    Some(harness_forge::project_named(path, env).map(Target::Project))
}

impl Scribe {
    /// The project to write to, once it is clear that this run may.
    async fn project<'a>(&self, run: Run<'a>) -> Result<&'a Project, Error> {
        let refuse = |why: String| Err(Error::Usage(why));
        let Target::Project(project) = &run.job.target else {
            return refuse(format!("scribe works on a project, and {} is not one", run.job.target));
        };
        if let Some(repo) =
            self.repo.as_ref().filter(|repo| !repo.eq_ignore_ascii_case(project.path()))
        {
            return refuse(format!("SCRIBE_REPO is {repo}, but the target is {project}"));
        }
        let Some(dry_run) = self.dry_run else {
            return refuse(
                "set SCRIBE_DRY_RUN (or `dry_run`): `true` previews, `false` writes".into(),
            );
        };
        // In CI a preview is written to the job's log.
        if (!dry_run || run.link.is_some())
            && !run.scope.may_publish("notes")
            && run.tracker()?.project(project).await?.visibility < Visibility::Private
        {
            return refuse(format!(
                "meeting notes count as private, and {project} is not; to publish from them, \
                 add `notes` to `may_publish_from` in config.yaml"
            ));
        }
        Ok(project)
    }
}

#[async_trait]
impl Agent for Scribe {
    async fn gather(&self, run: Run<'_>) -> Result<Gathered, Error> {
        context::gather(run, self.project(run).await?, self).await
    }

    fn mode(&self) -> RunMode {
        if self.dry_run == Some(true) { RunMode::Preview } else { RunMode::Write }
    }

    async fn observe(&self, run: Run<'_>, work: Work) -> Result<Planner, Error> {
        let (project, tracker) = (self.project(run).await?, run.tracker()?);
        let result: plan::ScribeResult = work.parse()?;
        let numbers: BTreeSet<_> = result.issue_numbers().collect();
        let newest = Query::newest(ItemKind::Issue, COMPARED);
        let (threads, issues, us) = try_join!(
            try_join_all(numbers.iter().map(|number| open_thread(tracker, project.issue(*number)))),
            tracker.search(project, &newest),
            tracker.identity(),
        )?;
        // What an earlier `apply` of this run wrote stays in the plan, which then finds it done.
        let by_this_run = |author: &User, body: &str| {
            us.marker(author, body)
                .and_then(|(marker, _)| marker.stamp)
                .is_some_and(|stamp| stamp.run == run.job.run)
        };
        let mut open = BTreeMap::new();
        for (item, comments) in threads.into_iter().flatten() {
            let others = comments.into_iter().filter(|c| !by_this_run(&c.author, &c.body));
            let url = run.forges.servers().item_url(&item);
            open.insert(
                item.number,
                plan::Thread { url, comments: others.map(|c| c.body).collect() },
            );
        }
        let titles =
            issues.into_iter().filter(|i| !by_this_run(&i.author, &i.body)).map(|i| i.title);
        let state = plan::Observed { project: project.clone(), open, titles: titles.collect() };
        let settings = self.clone();
        Ok(Box::new(move |created| Ok(plan::plan(&result, &state, &settings, created))))
    }
}

/// An open issue's comments, or `None` for a number that is not in the backlog.
async fn open_thread(
    tracker: &dyn ForgeRead,
    item: Item,
) -> Result<Option<(Item, Vec<Comment>)>, ForgeError> {
    match try_join!(tracker.issue(&item), tracker.comments(&item)) {
        Ok((issue, comments)) if issue.state == State::Open && issue.item.same_as(&item) => {
            Ok(Some((item, comments)))
        }
        Ok(_) | Err(ForgeError::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
