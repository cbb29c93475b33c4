//! Where a run's commits come from: a clean bare repository that borrows the objects of the user's
//! checkout, if there is one, and fetches the rest.

use std::collections::BTreeMap;
use std::path::Path;

use harness_forge::{FetchRemote, Remote};
use harness_model::{Env, Files};
use tempfile::TempDir;
use tokio::sync::{Mutex, OnceCell};

use crate::checkout::UserCheckout;
use crate::command::{Git, GitError, Result};
use crate::repo::{HEADS, Repo, commit_id};
use harness_jail::{scratch_dir, temp_root};

const DEFAULT: &str = "refs/default/tip";
const FETCHED: &str = "refs/fetched/";

/// Where to look for a project's repository.
pub struct Origin<'a> {
    pub remote: FetchRemote,
    /// From `--repo`: used whatever its remotes are.
    pub repo: Option<&'a Path>,
    /// Used if it is inside a checkout of `remote`.
    pub current_dir: &'a Path,
}

impl Origin<'_> {
    /// The user's checkout, if there is one that has all its objects.
    pub async fn checkout(&self, git: &Git) -> Result<Option<UserCheckout>> {
        let checkout = match self.repo.map(|dir| self.current_dir.join(dir)) {
            Some(dir) => {
                Some(UserCheckout::around(git, &dir).await?.ok_or(GitError::NoCheckout(dir))?)
            }
            None => (UserCheckout::around(git, self.current_dir).await?)
                .filter(|checkout| checkout.remote_for(self.remote.url()).is_some()),
        };
        Ok(checkout.filter(|checkout| !checkout.partial))
    }
}

pub struct Source {
    pub store: Repo,
    /// Locked for the length of a fetch, since two would trip over each other.
    remote: Mutex<FetchRemote>,
    pub(super) git: Git,

    pub(super) checkout: Option<UserCheckout>,
    default_tip: OnceCell<String>,
    scratch: TempDir,
}

impl Source {
    /// With no checkout to borrow from, this fetches the default branch, in two round trips.
    pub async fn open(env: &Env, origin: Origin<'_>) -> Result<Self> {
        let source = Self::lazy(env, origin).await?;
        if source.checkout.is_none() {
            source.default_tip.get_or_try_init(|| source.fetch_default()).await?;
        }
        Ok(source)
    }

    /// `None` if there is no checkout to borrow from. Makes no request.
    pub async fn borrow(env: &Env, origin: Origin<'_>) -> Result<Option<Self>> {
        Ok(Some(Self::lazy(env, origin).await?).filter(|source| source.checkout.is_some()))
    }

    /// Fetches nothing until it is needed.
    pub async fn lazy(env: &Env, origin: Origin<'_>) -> Result<Self> {
        let git = Git::new(env);
        let checkout = origin.checkout(&git).await?;
        let scratch = scratch_dir(&temp_root(env), "harness-")?;
        let lender = checkout.as_ref().map(|checkout| checkout.common.as_path());
        let store = Repo::borrowing(&git, scratch.path().join("store"), lender)?;
        Ok(Self {
            store,
            remote: Mutex::new(origin.remote),
            git,

            checkout,
            default_tip: OnceCell::new(),
            scratch,
        })
    }

    /// Takes a fresh credential: an App's token may expire while an agent works.
    pub async fn renew(&self, remote: FetchRemote) {
        *self.remote.lock().await = remote;
    }

    /// The default branch's tip: as the checkout last fetched it, or else as the forge has it.
    pub async fn default_tip(&self, branch: &str) -> Result<&str> {
        let find = || async {
            let Some(checkout) = &self.checkout else { return self.fetch_default().await };
            let address = self.remote.lock().await.url().to_owned();
            let refs = match checkout.remote_for(&address) {
                Some(remote) => vec![format!("refs/remotes/{remote}/{branch}")],
                None => {
                    vec![format!("refs/remotes/origin/{branch}"), format!("refs/heads/{branch}")]
                }
            };
            match checkout.first(&self.git, &refs).await? {
                Some((_, tip)) => Ok(tip),
                None => self.fetch_default().await,
            }
        };
        Ok(self.default_tip.get_or_try_init(find).await?)
    }

    /// The regular files below a folder of a commit, by their paths from that folder.
    pub async fn folder(&self, commit: &str, path: &str) -> Result<Files> {
        let prefix = format!("{}/", path.trim_end_matches('/'));
        let relative =
            |(name, content): (String, _)| Some((name.strip_prefix(&prefix)?.to_owned(), content));
        Ok(self.files(commit, &[&prefix]).await?.into_iter().filter_map(relative).collect())
    }

    /// The regular files at or below some paths of a commit, by their full paths. Links are left out.
    pub async fn files(&self, commit: &str, paths: &[&str]) -> Result<Files> {
        self.store.files(commit_id(commit)?, paths).await
    }

    /// Fetches refs, which may end in `*`, with all their history. Gives their tips by full name.
    pub(super) async fn fetch(&self, refs: &[String]) -> Result<BTreeMap<String, String>> {
        let specs = refs.iter().map(|name| format!("+{name}:{FETCHED}{name}"));
        self.fetch_specs("2", specs.collect()).await?;
        let wanted = |name: &String| {
            refs.iter()
                .any(|r| r.strip_suffix('*').map_or(r == name, |stem| name.starts_with(stem)))
        };
        let mut tips = self.store.refs(FETCHED).await?;
        tips.retain(|name, _| wanted(name));
        Ok(tips)
    }

    /// The tips of some branches, by name. A name may end in `*`.
    pub async fn fetch_branches(&self, names: &[&str]) -> Result<BTreeMap<String, String>> {
        let refs: Vec<String> = names.iter().map(|name| format!("{HEADS}{name}")).collect();
        let tips = self.fetch(&refs).await?.into_iter();
        Ok(tips.map(|(name, tip)| (name[HEADS.len()..].to_owned(), tip)).collect())
    }

    /// The fetched branches that `commit` contains and `outside` does not, newest first.
    pub(crate) async fn merged_into(
        &self,
        commit: &str,
        outside: Option<&str>,
    ) -> Result<Vec<String>> {
        let list = ["for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=4)"];
        let list = self.store.run(&list).args(["--merged", commit]);
        let list = list.args(outside.map(|commit| format!("--no-merged={commit}")));
        let names = list.args([format!("{FETCHED}{HEADS}")]).text().await?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// Makes sure of a commit that its branch may have moved away from.
    pub async fn obtain(&self, commit: &str) -> Result<()> {
        if self.store.has(&[commit_id(commit)?]).await? {
            return Ok(());
        }
        self.fetch_specs("2", vec![commit.to_owned()]).await
    }

    /// Brings the LFS objects of one commit to the store.
    pub(crate) async fn fetch_lfs(&self, commit: &str) -> Result<()> {
        let remote = self.remote.lock().await;
        crate::lfs::command(&self.store, &*remote, &["fetch", "origin", commit])
            .bytes()
            .await
            .map(drop)
    }

    pub fn scratch(&self) -> Result<TempDir> {
        Ok(scratch_dir(self.scratch.path().parent().unwrap_or(self.scratch.path()), "harness-")?)
    }

    async fn fetch_default(&self) -> Result<String> {
        // The first protocol takes one round trip fewer.
        self.fetch_specs("0", vec![format!("+HEAD:{DEFAULT}")]).await.map_err(
            |error| match error {
                GitError::Failed { stderr, .. } if stderr.contains("find remote ref HEAD") => {
                    GitError::Empty
                }
                GitError::Failed { stderr, .. } => GitError::NoDefaultBranch(stderr),
                other => other,
            },
        )?;
        let fetched = std::fs::read_to_string(self.store.dir.join(DEFAULT))?;
        Ok(commit_id(fetched.trim())?.to_owned())
    }

    async fn fetch_specs(&self, protocol: &str, specs: Vec<String>) -> Result<()> {
        let remote = self.remote.lock().await;
        let call = self.store.run(&["fetch", "--quiet", "--prune"]);
        // The first fetch is on every run's path, and most have no use for tags.
        call.args((protocol == "0").then_some("--no-tags"))
            .args(["--no-recurse-submodules", "--no-auto-maintenance", "--no-write-fetch-head"])
            .args(self.store.is_shallow().then_some("--unshallow"))
            .setting("protocol.version", protocol)
            .setting("fetch.unpackLimit", "1")
            .remote(&*remote)
            .args(specs)
            .bytes()
            .await
            .map(drop)
    }
}
