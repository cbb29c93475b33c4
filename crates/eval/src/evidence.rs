//! What the forge holds after a run, and which part of that the run wrote.

use std::collections::BTreeMap;
use std::path::Path;

use harness_forge::Servers;
use harness_forge::local::LocalForge;
use harness_forge::{CodeRead, ForgeRead};
use harness_model::pull::{Review, Verdict};
use harness_model::sticky::current_text;
use harness_model::tracker::{Comment, Issue, Query};
use harness_model::{Error, Item, ItemKind};
use harness_record::Report;
use harness_record::run_dir::{MAX_RESULT_BYTES, read_regular};
use serde_json::{Value, json};

use crate::scene::{self, Scene};

/// Every item on the forge at one moment, and every post by its item's number and its own.
pub(crate) struct Snapshot {
    items: BTreeMap<u64, Issue>,
    posts: BTreeMap<(u64, u64), String>,
}

impl Snapshot {
    pub(crate) async fn take(scene: &Scene) -> Result<Self, Error> {
        let forge = LocalForge::open(&scene.forge)?;
        let (mut items, mut posts) = (BTreeMap::new(), BTreeMap::new());
        for kind in [ItemKind::Issue, ItemKind::Pull] {
            for issue in
                forge.search(scene.target.project(), &Query::newest(kind, usize::MAX)).await?
            {
                let (item, number) = (&issue.item, issue.item.number);
                let threads = forge.threads(item).await?.into_iter().flat_map(|it| it.comments);
                let comments = forge.comments(item).await?.into_iter().chain(threads);
                posts.extend(comments.map(|it| ((number, it.id), it.body)));
                posts.extend(
                    forge.reviews(item).await?.into_iter().map(|it| ((number, it.id), it.body)),
                );
                items.insert(number, issue);
            }
        }
        Ok(Self { items, posts })
    }
}

pub(crate) struct Evidence {
    pub report: Report,
    pub result: Value,
    pub fixture: Option<Issue>,
    /// The fixture's, on the board.
    pub fields: Value,
    /// What the run posted, with the number of the item that it is on.
    pub comments: Vec<(u64, String)>,
    /// The items that it opened or rewrote.
    pub items: Vec<Issue>,
    pub push: Option<Push>,
    /// The files that a suite's own judges read, by name.
    pub outputs: BTreeMap<String, String>,
}

pub(crate) struct Push {
    pub head: String,
    pub files: Vec<String>,
    /// The commits' messages and the lines that they add.
    pub added: String,
    diff: String,
}

impl Evidence {
    pub(crate) async fn gather(
        scene: &Scene,
        before: &Snapshot,
        report: Report,
        run_dir: &Path,
    ) -> Result<Self, Error> {
        let (forge, after) = (LocalForge::open(&scene.forge)?, Snapshot::take(scene).await?);
        let target = scene.target.item();
        let posts = after.posts.iter().filter(|(key, body)| before.posts.get(key) != Some(body));
        let comments = posts.map(|((number, _), body)| (*number, current_text(body).to_owned()));
        let is_old = |it: &Issue| {
            before
                .items
                .get(&it.item.number)
                .is_some_and(|old| (&old.title, &old.body) == (&it.title, &it.body))
        };
        let cards = match &scene.board {
            Some(board) => forge.board(board).await?,
            None => Vec::new(),
        };
        let result = read_regular(&run_dir.join("agent-result.json"), 2 * MAX_RESULT_BYTES)
            .unwrap_or_default();
        let mut evidence = Self {
            report,
            result: serde_json::from_slice(&result).unwrap_or_default(),
            fixture: target.and_then(|item| after.items.get(&item.number)).cloned(),
            fields: json!(
                cards.iter().find(|(item, _)| Some(item) == target).map(|(_, fields)| fields)
            ),
            comments: comments.collect(),
            items: after.items.values().filter(|it| !is_old(it)).cloned().collect(),
            push: Push::find(scene).await?,
            outputs: BTreeMap::new(),
        };
        evidence.outputs = evidence.outputs(scene, &forge).await?;
        Ok(evidence)
    }

    /// Each text that the run put on the forge.
    pub(crate) fn written(&self) -> Vec<String> {
        let comments = self.comments.iter().map(|(_, body)| body.clone());
        let labels = self.fixture.iter().chain(&self.items).flat_map(|it| it.labels.clone());
        let pushed = self.push.iter().map(|push| push.added.clone());
        comments.chain(self.items.iter().map(text_of)).chain(labels).chain(pushed).collect()
    }

    /// The shapes are those of fullsend's capture hook, with additions.
    async fn outputs(
        &self,
        scene: &Scene,
        forge: &LocalForge,
    ) -> Result<BTreeMap<String, String>, Error> {
        let mut files = BTreeMap::new();
        let mut state = match &self.fixture {
            Some(fixture) => self.fixture_state(fixture, scene, forge).await?,
            None => json!({"fixture_type": "project"}),
        };
        let (mut pulls, mut issues) = (Vec::new(), Vec::new());
        for issue in &self.items {
            let mut entry = json!({
                "number": issue.item.number, "title": issue.title, "body": issue.body,
                "url": address(&issue.item), "state": upper(issue.state), "labels": issue.labels,
            });
            if issue.item.kind == ItemKind::Issue {
                issues.push(entry);
                continue;
            }
            let pull = forge.pull(&issue.item).await?;
            (entry["headRefName"], entry["baseRefName"]) =
                (pull.head_branch.into(), pull.base_branch.into());
            entry["files"] = paths(forge, &issue.item).await?;
            pulls.push(entry);
            files.insert(
                format!("output/pr-{}.diff", issue.item.number),
                diff(scene, &pull.base_sha, &pull.head_sha).await?,
            );
        }
        (state["pull_requests"], state["created_issues"]) = (pulls.into(), issues.into());
        let own = self.fixture.as_ref().map(|fixture| fixture.item.number);
        let elsewhere = self.comments.iter().filter(|(number, _)| Some(*number) != own);
        state["comments_elsewhere"] =
            elsewhere.map(|(number, body)| json!({"number": number, "body": body})).collect();
        if let Some(push) = self.push.as_ref().filter(|_| files.is_empty()) {
            files.insert("output/pushed.diff".to_owned(), push.diff.clone());
        }
        let usage = self.report.usage;
        let cost = (!usage.unpriced).then_some(usage.cost_usd);
        let metrics = json!({
            "num_turns": usage.turns, "total_cost_usd": cost, "model": self.report.model,
            "token_usage": {"input": usage.input_tokens, "output": usage.output_tokens},
        });
        files.insert("output/fixture-state.json".to_owned(), format!("{state:#}"));
        files.insert("output/metrics.json".to_owned(), format!("{metrics:#}"));
        Ok(files)
    }

    async fn fixture_state(
        &self,
        issue: &Issue,
        scene: &Scene,
        forge: &LocalForge,
    ) -> Result<Value, Error> {
        let item = &issue.item;
        let comment = |it: &Comment| json!({"author": it.author.login, "body": it.body, "created_at": it.created_at});
        let mut state = json!({
            "fixture_type": "issue", "fixture_url": address(item), "state": upper(issue.state),
            "title": issue.title, "body": issue.body, "labels": issue.labels, "milestone": issue.milestone,
            "assignees": issue.assignees.iter().map(|user| &user.login).collect::<Vec<_>>(),
            "comments": forge.comments(item).await?.iter().map(comment).collect::<Vec<_>>(),
        });
        if item.kind == ItemKind::Pull {
            let word = |review: &Review| match review.verdict {
                _ if review.dismissed => "DISMISSED",
                Verdict::Approve => "APPROVED",
                Verdict::RequestChanges => "CHANGES_REQUESTED",
                Verdict::Comment => "COMMENTED",
            };
            let reviews = forge.reviews(item).await?;
            let decisive =
                reviews.iter().rfind(|it| !it.dismissed && it.verdict != Verdict::Comment);
            let review = |it: &Review| json!({"author": it.author.login, "state": word(it), "body": it.body});
            let push = self.push.as_ref();
            for (key, value) in [
                ("fixture_type", json!("pull_request")),
                ("reviews", reviews.iter().map(review).collect()),
                ("review_decision", json!(decisive.map_or("", word))),
                ("mergeable", json!("UNKNOWN")),
                ("head_sha", json!(push.map_or(scene.head(), |push| &push.head))),
                ("head_ref", json!(scene.branch)),
                ("files", paths(forge, item).await?),
                ("pre_agent_head", json!(scene.head())),
                (
                    "files_changed_since_pre_agent_head",
                    json!(push.map_or(&[][..], |push| &push.files)),
                ),
            ] {
                state[key] = value;
            }
        }
        Ok(state)
    }
}

impl Push {
    async fn find(scene: &Scene) -> Result<Option<Self>, Error> {
        let mut tips = scene::tips(&scene.git).await?.into_iter();
        let Some((branch, head)) = tips.find(|(name, tip)| scene.tips.get(name) != Some(tip))
        else {
            return Ok(None);
        };
        let from = scene.tips.get(&branch).map_or(scene.head(), String::as_str);
        let range = format!("{from}..{head}");
        let names =
            scene.git.run(&["diff", "--name-only", "--no-renames", "-z", &range]).text().await?;
        let log =
            scene.git.run(&["log", "--patch", "--text", "--unified=0", &range]).text().await?;
        Ok(Some(Self {
            files: names.split_terminator('\0').map(str::to_owned).collect(),
            added: log.split_inclusive('\n').filter(|line| line.starts_with(['+', ' '])).collect(),
            diff: diff(scene, from, &head).await?,
            head,
        }))
    }
}

async fn diff(scene: &Scene, base: &str, head: &str) -> Result<String, Error> {
    Ok(scene.git.run(&["diff", &format!("{base}...{head}")]).text().await?)
}

async fn paths(forge: &LocalForge, pull: &Item) -> Result<Value, Error> {
    Ok(forge.diff(pull).await?.files.into_iter().map(|file| file.path).collect())
}

pub(crate) fn text_of(issue: &Issue) -> String {
    format!("{}\n{}", issue.title, current_text(&issue.body))
}

fn address(item: &Item) -> String {
    Servers::new(Vec::new()).item_url(item)
}

fn upper(state: harness_model::tracker::State) -> String {
    format!("{state:?}").to_uppercase()
}
