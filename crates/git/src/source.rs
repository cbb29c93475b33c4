//! Where a run's commits come from: a clean bare repository that borrows the objects of the user's
//! checkout, if there is one, and fetches the rest.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use harness_forge::{FetchRemote, Remote};
use harness_model::pull::Pull;
use harness_model::{Env, Files};
use tempfile::TempDir;
use tokio::sync::{Mutex, OnceCell};

use crate::checkout::UserCheckout;
use crate::command::{Git, GitError, Result, fields};
use crate::recent::TAGS;
use crate::repo::{HEADS, Repo, commit_id};
use crate::upstream::{Fetch, Upstream};
use harness_jail::{scratch_dir, temp_root};

const DEFAULT: &str = "refs/default/tip";
const FETCHED: &str = "refs/fetched/";
const FOUND_FILES: usize = 500;
const FOUND_BYTES: u64 = 32 << 20;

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
    pub(super) upstream: Arc<Upstream>,
    pub(super) git: Git,
    pub(super) checkout: Option<UserCheckout>,
    default_tip: OnceCell<String>,
    /// The paths of the commit that was last listed.
    listing: Mutex<Option<(String, Arc<[u8]>)>>,
    /// A folder with copies of the project's git dependencies, and git's settings for them.
    pub(super) dependencies: OnceCell<(TempDir, String)>,
    scratch: TempDir,
}

impl Source {
    /// With no checkout to borrow from, this fetches the default branch. If the repository turns
    /// out to be large meanwhile, only its latest commits are fetched.
    pub async fn open(
        env: &Env,
        origin: Origin<'_>,
        is_large: impl Future<Output = bool>,
    ) -> Result<Self> {
        let source = Self::lazy(env, origin).await?;
        let fetch = || source.default_tip.get_or_try_init(|| source.fetch_default());
        if source.checkout.is_none() {
            // Waiting to be told would cost every small repository a round trip.
            let is_large = tokio::select! {
                biased;
                true = is_large => true,
                fetched = fetch() => fetched.map(|_| false)?,
            };
            if is_large {
                source.upstream.fetch_only_the_latest();
                fetch().await?;
            }
        } else if source.store.is_shallow() && is_large.await {
            source.upstream.fetch_only_the_latest();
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
            upstream: Arc::new(Upstream::new(store.clone(), origin.remote)),
            store,
            git,
            checkout,
            default_tip: OnceCell::new(),
            listing: Mutex::default(),
            dependencies: OnceCell::new(),
            scratch,
        })
    }

    /// The top of the user's working tree, if its objects are borrowed.
    pub fn working_tree(&self) -> Option<&Path> {
        self.checkout.as_ref().map(|checkout| checkout.top.as_path())
    }

    /// Takes a fresh credential: an App's token may expire while an agent works.
    pub async fn renew(&self, remote: FetchRemote) {
        *self.upstream.remote().await = remote;
    }

    /// The default branch's tip: as the checkout last fetched it, or else as the forge has it.
    pub async fn default_tip(&self, branch: &str) -> Result<&str> {
        let find = || async {
            let Some(checkout) = &self.checkout else { return self.fetch_default().await };
            let address = self.upstream.remote().await.url().to_owned();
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

    /// Every path of a commit, each with a NUL after it.
    pub(crate) async fn listing(&self, commit: &str) -> Result<Arc<[u8]>> {
        let mut last = self.listing.lock().await;
        if let Some((_, paths)) = last.as_ref().filter(|(listed, _)| listed == commit) {
            return Ok(paths.clone());
        }
        let list = self.store.run(&["ls-tree", "-r", "-z", "--name-only", commit_id(commit)?]);
        Ok(last.insert((commit.to_owned(), list.bytes().await?.into())).1.clone())
    }

    /// The files of a commit whose paths are `wanted`, shallowest first, as far as the limits go.
    pub async fn find(
        &self,
        commit: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let listing = self.listing(commit).await?;
        let paths = fields(&listing).filter_map(|path| str::from_utf8(path).ok());
        let mut paths = Vec::from_iter(paths.filter(|path| wanted(path) && !path.contains('\n')));
        paths.sort_by_key(|path| path.matches('/').count());
        paths.truncate(FOUND_FILES);
        let names = Vec::from_iter(paths.iter().map(|path| format!("{commit}:{path}")));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let contents = self.store.read_up_to(&names, FOUND_BYTES, FOUND_BYTES).await?;
        let found = paths.into_iter().zip(contents);
        Ok(found.filter_map(|(path, content)| Some((path.to_owned(), content?))).collect())
    }

    /// Fetches the history that a large repository's first fetch left out.
    pub async fn bring_all_history(&self) -> Result<()> {
        self.upstream.bring_all().await.map(drop)
    }

    /// The tips of all branches, by full name. Of a large repository, only those whose names
    /// begin as one of `in_use` come with their latest commits.
    pub(super) async fn fetch_every_branch(
        &self,
        in_use: &[&str],
    ) -> Result<BTreeMap<String, String>> {
        let all = [format!("{HEADS}*")];
        if !self.upstream.is_cut() {
            return self.fetch(Fetch::Diverged, &all).await;
        }
        let in_use = Vec::from_iter(in_use.iter().map(|start| format!("{HEADS}{start}*")));
        self.fetch(Fetch::Diverged, &in_use).await?;
        // It fails if a branch has just gone. The next fetch then brings more than is needed.
        self.upstream.bring_tips().await.ok();
        self.fetch(Fetch::Some, &all).await
    }

    /// Fetches refs, which may end in `*`. Gives their tips by full name.
    async fn fetch(&self, kind: Fetch, refs: &[String]) -> Result<BTreeMap<String, String>> {
        let mut specs = Vec::from_iter(refs.iter().map(|name| format!("+{name}:{FETCHED}{name}")));
        // Git would write a file for each of thousands of tags. So it starts from the user's list,
        // from which this fetch prunes those that the forge lacks.
        let lender = self.checkout.as_ref().filter(|_| kind == Fetch::Diverged);
        let borrowed = lender.and_then(|lender| self.store.borrow_tags(&lender.common));
        specs.extend(borrowed.iter().map(|_| format!("+{TAGS}*:{TAGS}*")));
        self.upstream.fetch(kind, &specs).await?;
        borrowed.map(tempfile::TempPath::keep).transpose().map_err(std::io::Error::from)?;
        let wanted = |name: &String| {
            refs.iter()
                .any(|r| r.strip_suffix('*').map_or(r == name, |stem| name.starts_with(stem)))
        };
        let mut tips = self.store.refs(FETCHED).await?;
        tips.retain(|name, _| wanted(name));
        Ok(tips)
    }

    /// Fetches a pull request's base branch and `head`. Gives the branch's tip by its full name.
    pub(super) async fn fetch_pull(
        &self,
        pull: &Pull,
        head: &str,
    ) -> Result<BTreeMap<String, String>> {
        let refs = [format!("{HEADS}{}", pull.base_branch), pull.head_ref.clone()];
        // A forge makes and moves that ref some time after the pull request itself.
        let tips = match self.fetch(Fetch::Some, &refs).await {
            Err(GitError::Failed { stderr, .. }) if stderr.contains(&pull.head_ref) => {
                self.fetch(Fetch::Some, &refs[..1]).await?
            }
            tips => tips?,
        };
        self.obtain(head).await.map(|()| tips)
    }

    /// The tips of some branches, by name. A name may end in `*`.
    pub async fn fetch_branches(&self, names: &[&str]) -> Result<BTreeMap<String, String>> {
        let refs: Vec<String> = names.iter().map(|name| format!("{HEADS}{name}")).collect();
        let kind = if names.contains(&"*") { Fetch::Diverged } else { Fetch::Some };
        let tips = self.fetch(kind, &refs).await?.into_iter();
        Ok(tips.map(|(name, tip)| (name[HEADS.len()..].to_owned(), tip)).collect())
    }

    /// The fetched branches that `commit` contains, newest first. It may walk the whole history.
    pub(crate) async fn merged_into(&self, commit: &str) -> Result<Vec<String>> {
        let list = ["for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=4)"];
        let list = self.store.run(&list).args(["--merged", commit]);
        let names = list.args([format!("{FETCHED}{HEADS}")]).text().await?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// Makes sure of a commit that its branch may have moved away from.
    pub async fn obtain(&self, commit: &str) -> Result<()> {
        if self.store.has(&[commit_id(commit)?]).await? {
            return Ok(());
        }
        self.upstream.fetch(Fetch::Some, &[commit.to_owned()]).await
    }

    /// Brings the LFS objects of one commit to the store.
    pub(crate) async fn fetch_lfs(&self, commit: &str) -> Result<()> {
        let remote = self.upstream.remote().await;
        crate::lfs::command(&self.store, &*remote, &["fetch", "origin", commit])
            .bytes()
            .await
            .map(drop)
    }

    pub fn scratch(&self) -> Result<TempDir> {
        Ok(scratch_dir(self.scratch.path().parent().unwrap_or(self.scratch.path()), "harness-")?)
    }

    async fn fetch_default(&self) -> Result<String> {
        self.upstream.fetch(Fetch::First, &[format!("+HEAD:{DEFAULT}")]).await.map_err(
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
}
