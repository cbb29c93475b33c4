//! A case, laid out as a local forge.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use harness_git::Git;
use harness_model::effect::Board;
use harness_model::marker::{Marker, Stamp};
use harness_model::tracker::State;
use harness_model::{Env, Error, ForgeKind, Project, Target};
use serde_json::{Map, Value, json};

use crate::case::{Case, Code, Item, Post};
use crate::tree::{self, Commits};
use crate::write;

const OWNER: &str = "acme";
const PROJECT: &str = "acme/widgets";
const BOT: &str = "harness[bot]";
const FIELDS: [&str; 5] =
    ["RICE Reach", "RICE Impact", "RICE Confidence", "RICE Effort", "RICE Score"];

pub(crate) struct Scene {
    pub forge: PathBuf,
    pub repository: PathBuf,
    /// In that repository.
    pub git: Git,
    pub target: Target,
    pub board: Option<Board>,
    /// Each branch's commit before the run.
    pub tips: BTreeMap<String, String>,
    /// The fixture's branch, or the default one.
    pub branch: String,
}

impl Scene {
    pub(crate) async fn set(case: &Case, forge: PathBuf, env: &Env) -> Result<Self, Error> {
        let (project, folder) =
            (Project::new(ForgeKind::Local, PROJECT).map_err(Error::failed)?, forge.join(PROJECT));
        let repository = folder.join("repo.git");
        let input = &case.input;
        let settings = json!({"members": input.members, "visibility": input.visibility});
        write(&folder.join("project.yaml"), settings.to_string())?;
        let labels =
            input.labels.iter().chain(case.items.iter().flat_map(|(_, item)| &item.labels));
        let labels: Map<_, _> = labels.map(|name| (name.clone(), Value::Null)).collect();
        write(&folder.join("labels.yaml"), json!({"labels": labels}).to_string())?;
        let board = input.board.then(|| Board { owner: OWNER.into(), number: 1 });
        if input.board {
            let cards =
                case.items.iter().map(|(number, _)| (format!("{PROJECT}#{number}"), Value::Null));
            let file = json!({"fields": FIELDS, "cards": cards.collect::<Map<_, _>>()});
            write(&forge.join(OWNER).join("board-1.yaml"), file.to_string())?;
        }

        let git = tree::bare(&Git::new(env), &repository).await?;
        fill(case, &git).await?;
        let fixture = case.items.last().filter(|_| case.has_fixture);
        let head = fixture.and_then(|(number, item)| item.branches(*number)).map(|(head, _)| head);
        let target = match (fixture, &head) {
            (Some((number, _)), Some(_)) => Target::Item(project.pull(*number)),
            (Some((number, _)), None) => Target::Item(project.issue(*number)),
            (None, _) => Target::Project(project),
        };
        let (tips, branch) = (tips(&git).await?, head.unwrap_or_else(|| "main".into()));
        let scene = Self { forge, repository, git, target, board, tips, branch };
        for (number, item) in &case.items {
            scene.add(&folder, *number, item).await?;
        }
        Ok(scene)
    }

    /// The commit that the agent starts from.
    pub(crate) fn head(&self) -> &str {
        self.tips.get(&self.branch).map_or("", String::as_str)
    }

    async fn add(&self, folder: &Path, number: u64, item: &Item) -> Result<(), Error> {
        let Item { title, author, labels, assignees, created, state, draft, fork, .. } = item;
        let mut front = json!({
            "title": title.trim(), "author": author, "labels": labels, "assignees": assignees,
            "created": created, "state": state, "draft": draft, "fork": fork,
        });
        let mut reviewed = None;
        if let Some((head, base)) = item.branches(number) {
            let missing = || Error::Usage(format!("the bundle has no branch `{head}`"));
            let sha = self.tips.get(&head).ok_or_else(missing)?;
            let parent =
                async |id: &str| self.git.run(&["rev-parse", &format!("{id}^")]).text().await;
            let first = if item.followup.is_some() { parent(sha).await? } else { sha.clone() };
            if *state == Some(State::Merged) {
                front["base_sha"] = parent(&first).await?.into();
            }
            reviewed = Some(first);
            (front["head"], front["base"]) = (head.into(), base.into());
            let mut checks = Vec::new();
            for (job, check) in (number * 100 + 1..).zip(&item.checks) {
                if let Some(log) = &check.log {
                    write(&folder.join(format!("logs/{job}.log")), log)?;
                }
                let job = check.log.as_ref().map(|_| job);
                checks.push(json!({"name": check.name, "state": check.state, "summary": check.summary, "job": job}));
            }
            write(&folder.join(format!("checks/{sha}.yaml")), json!(checks).to_string())?;
        }
        let posts = folder
            .join(format!("{}/{number}", if reviewed.is_some() { "pulls" } else { "issues" }));
        write(&posts.with_extension("md"), format!("---\n{front}\n---\n{}\n", item.body))?;
        for (id, post) in (1..).zip(&item.comments) {
            write(
                &posts.join(format!("{id}.md")),
                post_file(post, id, number, reviewed.as_deref()),
            )?;
        }
        Ok(())
    }
}

fn post_file(post: &Post, id: u64, number: u64, head: Option<&str>) -> String {
    let (mut front, mut marker) = (json!(post), Marker::default());
    if post.verdict.is_some() {
        front["commit"] = head.into();
    }
    if let Some(agent) = &post.agent {
        front["author"] = BOT.into();
        let (target, run) = (format!("{PROJECT}#{number}"), format!("earlier-{id}"));
        marker.stamp = Some(Stamp { agent: agent.clone(), target, run, effect: "comment".into() });
        marker.slot =
            (post.verdict.is_none() && post.path.is_none()).then(|| format!("{agent}-agent"));
        marker.facts.extend(head.map(|head| ("head".to_owned(), head.to_owned())));
    }
    format!("---\n{front}\n---\n{marker}{}\n", post.body)
}

async fn fill(case: &Case, git: &Git) -> Result<(), Error> {
    let files = match &case.code {
        Code::Files(files) => files,
        Code::Bundle(bundle) => return unbundle(bundle, git).await,
    };
    let mut commits = Commits::default();
    commits.commit("main", "Import the project", files);
    for (number, item) in &case.items {
        let Some((head, base)) = item.branches(*number) else { continue };
        for branch in [base, &head].into_iter().filter(|branch| *branch != "main") {
            commits.branch(branch, "refs/heads/main");
        }
        commits.commit(&head, item.commit_message.as_ref().unwrap_or(&item.title), &item.changes);
        if let Some(followup) = &item.followup {
            commits.commit(&head, "Follow up on the review", followup);
        }
        if item.state == Some(State::Merged) {
            commits.branch(base, &format!("refs/heads/{head}"));
        }
    }
    Ok(commits.import(git).await?)
}

/// Not by `git fetch`, which also takes a file that points to any repository on the host.
async fn unbundle(bundle: &Path, git: &Git) -> Result<(), Error> {
    let listing =
        git.run(&["bundle", "unbundle"]).args([bundle]).text().await.map_err(|error| {
            let remedy = "make it with `git bundle create repo.bundle --branches`";
            Error::Usage(format!("{}: {error}; {remedy}", bundle.display()))
        })?;
    let branches = listing.lines().filter_map(|line| line.split_once(" refs/heads/"));
    let updates: String =
        branches.map(|(id, name)| format!("update refs/heads/{name} {id}\n")).collect();
    Ok(git.run(&["update-ref", "--stdin"]).input(updates).bytes().await.map(drop)?)
}

pub(crate) async fn tips(git: &Git) -> Result<BTreeMap<String, String>, Error> {
    let format = "--format=%(refname:strip=2) %(objectname)";
    let listing = git.run(&["for-each-ref", format, "refs/heads"]).text().await?;
    let pairs = listing.lines().filter_map(|line| line.split_once(' '));
    Ok(pairs.map(|(name, tip)| (name.to_owned(), tip.to_owned())).collect())
}
