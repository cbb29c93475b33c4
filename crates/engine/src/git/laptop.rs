//! A run with no target, or on a local tracker, in the checkout that the user is in.
//!
//! The run is an ordinary one, against a local forge that lasts as long as it does. A review's
//! comment is then printed, and a pushed branch becomes a branch of the checkout.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_config::{File, yaml};
use harness_forge::local::LocalForge;
use harness_model::effect::Effect;
use harness_model::{Env, Project, Target};
use serde_json::json;
use tempfile::TempDir;

use super::checkout::UserCheckout;
use super::command::Git;
use super::{GitError, HEADS, Repo};
use crate::{Error, Host, Named, Options, Report, Status, run_dir};

const PROJECT: &str = "local/checkout";
const REVIEWED_BRANCH: &str = "current-branch";

pub struct Laptop {
    root: PathBuf,
    /// Removes a forge that is not to be kept.
    _temporary: Option<TempDir>,
    forge: LocalForge,
    project: Project,
}

/// An issue as llm-augmented-workflows' local tracker keeps it.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Tracked {
    labels: Vec<String>,
    state: Option<String>,
    comments: Vec<TrackedComment>,
}

#[derive(serde::Deserialize)]
struct TrackedComment {
    body: String,
    at: Option<String>,
}

/// The user's checkout as it stands.
struct Scene {
    git: Git,
    checkout: UserCheckout,
    head: String,
    default_branch: String,
    default_tip: String,
}

impl Laptop {
    pub fn new(env: &Env) -> Result<Self, Error> {
        let folder = run_dir::private_temp_dir(&run_dir::temp_root(env), "harness-forge-")?;
        let laptop = Self::kept_in(folder.path())?;
        Ok(Self { _temporary: Some(folder), ..laptop })
    }

    /// With a forge that outlasts the run.
    pub fn kept_in(root: &Path) -> Result<Self, Error> {
        let forge = LocalForge::create(root)?;
        let project = forge.add_project(PROJECT, None)?;
        Ok(Self { root: root.to_owned(), _temporary: None, forge, project })
    }

    /// Runs on an issue of a kept forge. One that is not there yet is made, with `prompt` as its text.
    pub async fn run_on(
        &self,
        host: &Arc<Host>,
        name: &str,
        number: u64,
        prompt: Option<String>,
        options: &Options,
    ) -> Result<Report, Error> {
        let dir = host.current_dir.join(options.repo.clone().unwrap_or_default());
        let scene = Scene::find(&host.env, &dir).await?.ok_or_else(|| {
            Error::usage("a local tracker needs a full git checkout with a commit in it")
        })?;
        self.lend(&scene).await?.run(&["update-ref", "HEAD", &scene.head]).bytes().await?;
        let issue = self.project.issue(number);
        if !self.forge.path(&issue).exists() {
            self.take_over(number, prompt.as_deref())?;
        }
        let inner = Options { repo: Some(scene.checkout.top.clone()), ..options.clone() };
        let target = Named::Local(Target::Item(issue), self.forge());
        crate::by_hand(host, name, Some(target), prompt, &inner).await
    }

    fn take_over(&self, number: u64, text: Option<&str>) -> Result<(), Error> {
        let theirs = self.root.join(format!("issue-{number}.yml"));
        let Tracked { labels, state, comments } =
            if theirs.exists() { yaml::parse(&File::read(&theirs))? } else { Tracked::default() };
        let page = |front: serde_json::Value, text: &str| format!("---\n{front}\n---\n{text}\n");
        let posts = (1..).zip(comments).map(|(index, TrackedComment { body, at })| {
            (format!("issues/{number}/{index}.md"), page(json!({"created": at}), &body))
        });
        let text = text.map_or(format!("Issue {number}"), str::to_owned);
        // The issue comes last, since its file says that this has been done.
        let files = Vec::from_iter(posts.chain([
            (".gitignore".to_owned(), "repo.git\n".to_owned()),
            (format!("issues/{number}.md"), page(json!({"labels": labels, "state": state}), &text)),
        ]));
        let files = files.iter().map(|(name, text)| (&**name, text.as_bytes()));
        run_dir::write_files(&self.root.join(PROJECT), files)
    }

    /// Gives the forge the checkout's commits.
    async fn lend(&self, scene: &Scene) -> Result<Repo, GitError> {
        let (dir, lender) = (self.forge.repository(&self.project), &scene.checkout.common);
        let repo = Repo::borrowing(&scene.git, dir, Some(lender))?;
        let branch = format!("{HEADS}{}", scene.default_branch);
        repo.run(&["symbolic-ref", "HEAD", &branch]).bytes().await?;
        Ok(repo)
    }

    /// The local forge that the host must be given.
    pub fn forge(&self) -> PathBuf {
        self.root.clone()
    }

    /// Gives the report, and what the forge would have shown.
    pub async fn run(
        &self,
        host: &Arc<Host>,
        name: &str,
        prompt: Option<String>,
        options: &Options,
    ) -> Result<(Report, String), Error> {
        let reviewing = name == "review";
        let needs_target =
            |or: &str| Error::Usage(format!("{name} needs a target, such as an issue's URL{or}"));
        if !reviewing && prompt.is_none() {
            return Err(needs_target(if name == "code" { ", or a task in --prompt" } else { "" }));
        }
        let dir = host.current_dir.join(options.repo.clone().unwrap_or_default());
        let scene = Scene::find(&host.env, &dir).await?;
        let scene = scene.ok_or_else(|| {
            needs_target(", or to be run in a full git checkout with a commit in it")
        })?;
        let repo = self.lend(&scene).await?;
        let target = if reviewing {
            self.open_pull(host, &scene, &repo).await?
        } else {
            // The work starts where the user is. Configuration still comes from the checkout's default branch.
            repo.run(&["update-ref", "HEAD", &scene.head]).bytes().await?;
            Target::Project(self.project.clone())
        };

        let inner = Options { repo: Some(scene.checkout.top.clone()), ..options.clone() };
        let mut report =
            crate::by_hand(host, name, Some(Named::Local(target, self.forge())), prompt, &inner)
                .await?;
        let mut printout = String::new();
        for record in &report.effects {
            match &record.step.effect {
                Effect::Comment { body, .. } if report.status != Status::Failed => {
                    // There is nowhere to type a command.
                    printout.extend(
                        body.split("\n\n")
                            .filter(|part| !part.starts_with("Comment `/fs-"))
                            .map(|part| format!("{part}\n\n")),
                    )
                }
                Effect::OpenPr(pull) => {
                    // Nothing has left this machine.
                    let lines =
                        pull.body.lines().filter(|line| !line.starts_with("- [x] Pushed to"));
                    printout += &format!("\n{}\n\n", pull.title);
                    printout.extend(lines.flat_map(|line| [line, "\n"]));
                }
                Effect::Push { branch, .. } if !options.dry_run => {
                    let fetch = [
                        "fetch",
                        "--quiet",
                        "--no-tags",
                        "--no-write-fetch-head",
                        "--no-recurse-submodules",
                    ];
                    let fetch = scene.git.run(&fetch).dir(&scene.checkout.top).args([&repo.dir]);
                    fetch.args([format!("{HEADS}{branch}:{HEADS}{branch}")]).bytes().await?;
                    printout += &format!("The work is on a new branch: git switch {branch}\n");
                }
                _ => {}
            }
        }
        if printout.is_empty() {
            printout =
                format!("Nothing to show: {}\n", report.reason.as_deref().unwrap_or_default());
        }
        report.target = Some(scene.checkout.top.display().to_string());
        Ok((report, printout))
    }

    async fn open_pull(&self, host: &Host, scene: &Scene, repo: &Repo) -> Result<Target, Error> {
        let (name, base) = match host.env.get("HARNESS_BASE") {
            Some(name) => match scene.checkout.first(&scene.git, &[name.to_owned()]).await? {
                Some((_, tip)) => (name, tip),
                None => {
                    return Err(Error::Usage(format!("HARNESS_BASE: there is no commit {name}")));
                }
            },
            None => (scene.default_branch.as_str(), scene.default_tip.clone()),
        };
        let log = repo
            .run(&["log", "--reverse", "--format=%B", &scene.head, "--not", &base])
            .text()
            .await?;
        if repo.contains(&base, &scene.head).await? {
            return Err(Error::Usage(format!(
                "there is nothing to review: {name} has every commit of this branch. Commit your work, or name another base in HARNESS_BASE"
            )));
        }
        let refs = format!("update HEAD {base}\nupdate {HEADS}{REVIEWED_BRANCH} {}\n", scene.head);
        repo.run(&["update-ref", "--stdin"]).input(refs).bytes().await?;
        let (title, body) = log.split_once('\n').unwrap_or((&log, ""));
        Ok(Target::Item(self.forge.as_user("you").open_pull(
            &self.project,
            REVIEWED_BRANCH,
            title,
            body,
        )?))
    }
}

impl Scene {
    async fn find(env: &Env, dir: &Path) -> Result<Option<Self>, GitError> {
        let git = Git::new(env);
        let Some(checkout) = UserCheckout::around(&git, dir).await?.filter(|found| !found.partial)
        else {
            return Ok(None);
        };
        let Some((_, head)) = checkout.first(&git, &["HEAD".to_owned()]).await? else {
            return Ok(None);
        };
        let branch_at = async |name: &str, prefix: &str| {
            let target =
                git.run(&["symbolic-ref", "--quiet", name]).dir(&checkout.top).answer().await?;
            Ok::<_, GitError>(
                target.and_then(|target| Some(target.strip_prefix(prefix)?.to_owned())),
            )
        };
        let (stated, current) = (
            branch_at("refs/remotes/origin/HEAD", "refs/remotes/origin/").await?,
            branch_at("HEAD", HEADS).await?,
        );
        let names: Vec<String> = stated
            .into_iter()
            .chain(["main", "master"].map(str::to_owned))
            .chain(current)
            .collect();
        let refs: Vec<String> = names
            .iter()
            .flat_map(|name| [format!("refs/remotes/origin/{name}"), format!("{HEADS}{name}")])
            .collect();
        let (default_branch, default_tip) = match checkout.first(&git, &refs).await? {
            Some((place, tip)) => (names[place / 2].clone(), tip),
            None => ("main".to_owned(), head.clone()),
        };
        Ok(Some(Self { git, checkout, head, default_branch, default_tip }))
    }
}
