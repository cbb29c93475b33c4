//! The agent's private copy of the repository.
//!
//! It is built from commits, so it holds nothing else of the user's: no stash, other branch,
//! uncommitted file, setting or credential. Once a sandbox has had it, nothing outside runs git in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use harness_model::change::{SCRATCH_DIRS, bot_email};
use harness_model::job::Pins;
use harness_model::pull::Pull;
use harness_stock::Checkout;
use tempfile::TempDir;

use super::checkout::UserCheckout;
use super::command::{Git, GitError, Result, fields};
use super::repo::{Repo, commit_id, lines};
use super::source::{HEADS, Source};
use crate::jail::{Access, Backend, Jail, remove_tree};

pub struct Wanted<'a> {
    pub checkout: &'a Checkout,
    /// Commits that are already decided. The rest are read from the forge.
    pub pins: &'a Pins,
    pub default_branch: &'a str,
    /// The name on the agent's commits, such as `harness-code`.
    pub author: &'a str,
    /// An earlier step's last commit, from [`changes::resume`](crate::changes::resume), to start at.
    pub resume: Option<&'a str>,
    /// The sandbox's backend, if the user chose one.
    pub backend: Option<Backend>,
}

pub struct Workspace {
    dir: PathBuf,
    /// The repository and its submodules, each with its working tree.
    repos: Vec<(Repo, PathBuf)>,
    pub(crate) layout: Layout,
    backend: Option<Backend>,
    scratch: TempDir,
}

/// The commits that a copy starts with.
#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    pub(crate) pins: Pins,
    /// The commit that is checked out, and the name of its branch.
    pub(crate) start: String,
    pub(crate) branch: String,
    pub(crate) base_branch: String,
    /// The forge's branches, which the agent sees as `origin/NAME`.
    pub(crate) remote: BTreeMap<String, String>,
}

impl Workspace {
    pub async fn create(source: &Source, wanted: &Wanted<'_>) -> Result<Self> {
        let mut layout = match wanted.checkout {
            Checkout::Nothing | Checkout::DefaultBranch => default_layout(source, wanted).await?,
            Checkout::Branch(name) => branch_layout(source, wanted, name).await?,
            Checkout::Pull(pull) => pull_layout(source, wanted.pins, pull).await?,
        };
        if let Some(head) = wanted.resume {
            layout.start = commit_id(head)?.to_owned();
        }
        Self::with_layout(source, layout, wanted.author, wanted.backend).await
    }

    pub(crate) async fn with_layout(
        source: &Source,
        layout: Layout,
        author: &str,
        backend: Option<Backend>,
    ) -> Result<Self> {
        let scratch = source.scratch()?;
        let dir = scratch.path().join("repo");
        let repo = Repo::create(&source.git, dir.join(".git"), &config(author))?;
        write_refs(&repo, &layout)?;
        let tips: Vec<&String> = layout.remote.values().chain([&layout.start]).collect();
        copy_history(&source.store, &repo, &tips).await?;
        check_out(&repo, &dir).await?;
        let mut repos = match &source.checkout {
            Some(checkout) => copy_submodules(&source.git, &repo, &dir, &checkout.top).await?,
            None => Vec::new(),
        };
        repos.push((repo, dir.clone()));
        Ok(Self { dir, repos, layout, backend, scratch })
    }

    /// The top of the working tree, inside the sandbox and out.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The commits that the work will be judged against.
    pub fn pins(&self) -> &Pins {
        &self.layout.pins
    }

    /// Makes the copy visible in a sandbox whose working directory is `dir()`.
    pub fn mount(&self, jail: &mut Jail, access: Access) {
        if let Some(backend) = self.backend {
            jail.backend(backend);
        }
        jail.share(&self.dir, access);
    }

    /// Takes files and folders with these names, at any depth, out of the working tree, in such a
    /// way that git still shows them and no commit records their absence. Call it before `mount`.
    pub async fn conceal_names(&self, names: &[&str]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let named = |part: &OsStr| names.iter().any(|name| part.eq_ignore_ascii_case(name));
        for (repo, dir) in &self.repos {
            let index = repo.run(&["ls-files", "-z"]).dir(dir).bytes().await?;
            let (mut entries, mut tops) = (Vec::new(), BTreeSet::new());
            for entry in fields(&index) {
                let path = Path::new(OsStr::from_bytes(entry));
                if let Some(depth) = path.iter().position(named) {
                    entries.extend(entry.iter().chain(&[0]));
                    tops.insert(path.iter().take(depth + 1).collect::<PathBuf>());
                }
            }
            if !entries.is_empty() {
                let skip = repo.run(&["update-index", "--skip-worktree", "-z", "--stdin"]);
                skip.dir(dir).input(entries).bytes().await?;
                tops.iter().try_for_each(|top| remove(&dir.join(top)))?;
            }
        }
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        remove_tree(self.scratch.path());
    }
}

/// Removes whatever is at a path, without following it.
fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(fs::remove_dir_all(path)?),
        Ok(_) => Ok(fs::remove_file(path)?),
        Err(_) => Ok(()),
    }
}

async fn default_layout(source: &Source, wanted: &Wanted<'_>) -> Result<Layout> {
    let name = wanted.default_branch;
    let base = match &wanted.pins.base {
        Some(base) => source.obtain(base).await.map(|()| base.as_str())?,
        None => source.default_tip(name).await?,
    };
    Ok(Layout::new(name, base, name, None))
}

/// Every branch comes along, so that the agent can finish earlier work or aim at a release branch.
async fn branch_layout(source: &Source, wanted: &Wanted<'_>, name: &str) -> Result<Layout> {
    let tips = source.fetch(&[format!("{HEADS}*")]).await?;
    let base = pinned_or_tip(source, wanted.pins, &tips, wanted.default_branch).await?;
    let head = wanted.pins.head.as_deref();
    if let Some(head) = head {
        source.obtain(head).await?;
    }
    let mut layout = Layout::new(wanted.default_branch, &base, name, head);
    layout.pins.branch = Some(name.to_owned());
    for (name, tip) in tips {
        layout.remote.entry(name[HEADS.len()..].to_owned()).or_insert(tip);
    }
    Ok(layout)
}

async fn pull_layout(source: &Source, pins: &Pins, pull: &Pull) -> Result<Layout> {
    let head = commit_id(pins.head.as_ref().unwrap_or(&pull.head_sha))?;
    let store = &source.store;
    let base = match &pins.base {
        Some(base) if !store.is_shallow() && store.has(&[commit_id(base)?, head]).await? => {
            base.clone()
        }
        _ => {
            let refs = [format!("{HEADS}{}", pull.base_branch), pull.head_ref.clone()];
            let tips = source.fetch(&refs).await?;
            source.obtain(head).await?;
            pinned_or_tip(source, pins, &tips, &pull.base_branch).await?
        }
    };
    // A fork's branch may have any name, the base's included.
    let number = pull.issue.item.number;
    let own = pull.fork == Some(false);
    let branch = if own { pull.head_branch.clone() } else { format!("pull-{number}") };
    let mut layout = Layout::new(&pull.base_branch, &base, &branch, Some(head));
    layout.pins.branch = Some(pull.head_branch.clone());
    Ok(layout)
}

async fn pinned_or_tip(
    source: &Source,
    pins: &Pins,
    tips: &BTreeMap<String, String>,
    branch: &str,
) -> Result<String> {
    if let Some(base) = &pins.base {
        return source.obtain(base).await.map(|()| base.clone());
    }
    tips.get(&format!("{HEADS}{branch}")).cloned().ok_or_else(|| {
        GitError::Unusable(format!("the repository has no branch {branch}; push a first commit"))
    })
}

impl Layout {
    pub(crate) fn new(base_branch: &str, base: &str, branch: &str, head: Option<&str>) -> Self {
        let tips = [(base_branch, base)].into_iter().chain(head.map(|head| (branch, head)));
        Self {
            pins: Pins { base: Some(base.to_owned()), head: head.map(str::to_owned), branch: None },
            start: head.unwrap_or(base).to_owned(),
            branch: branch.to_owned(),
            base_branch: base_branch.to_owned(),
            remote: tips.map(|(name, tip)| (name.to_owned(), tip.to_owned())).collect(),
        }
    }
}

fn config(author: &str) -> String {
    let author = author.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let email = bot_email(&author);
    // The remote has no address: it is there so that `git switch NAME` finds `origin/NAME`.
    format!(
        "[core]\n\tbare = false\n\tlogAllRefUpdates = true\n\
         [user]\n\tname = {author}\n\temail = {email}\n\
         [remote \"origin\"]\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n\
         [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"
    )
}

/// One file for all refs, so that no branch's name becomes a path.
fn write_refs(repo: &Repo, layout: &Layout) -> Result<()> {
    let Layout { start, branch, base_branch, remote, .. } = layout;
    let mut refs: BTreeMap<String, &String> =
        remote.iter().map(|(name, tip)| (format!("refs/remotes/origin/{name}"), tip)).collect();
    refs.extend(remote.get(base_branch).map(|base| (format!("{HEADS}{base_branch}"), base)));
    refs.insert(format!("{HEADS}{branch}"), start);
    let packed: String = refs.iter().map(|(name, tip)| format!("{tip} {name}\n")).collect();
    fs::write(repo.dir.join("packed-refs"), packed)?;
    fs::write(repo.dir.join("HEAD"), format!("ref: {HEADS}{branch}\n"))?;
    let scratch: String = SCRATCH_DIRS.iter().map(|name| format!("{name}/\n")).collect();
    Ok(fs::write(repo.dir.join("info/exclude"), scratch)?)
}

/// Copies the objects that the tips reach, and no others.
async fn copy_history(from: &Repo, to: &Repo, tips: &[&String]) -> Result<()> {
    to.copy_shallow_boundary(&from.dir)?;
    let pack = from.run(&["pack-objects", "--quiet", "--revs", "--delta-base-offset"]);
    pack.args(["--window=0", "--compression=1"])
        .args([to.dir.join("objects/pack/pack")])
        .input(lines(tips))
        .bytes()
        .await
        .map(drop)
}

async fn check_out(repo: &Repo, dir: &Path) -> Result<()> {
    repo.run(&["read-tree", "--reset", "-u", "HEAD"]).dir(dir).bytes().await.map(drop)
}

/// Fills in each submodule that the user's checkout has. None is fetched: `.gitmodules` could name
/// any repository that our token can read.
async fn copy_submodules(
    git: &Git,
    repo: &Repo,
    dir: &Path,
    original: &Path,
) -> Result<Vec<(Repo, PathBuf)>> {
    let mut copies = Vec::new();
    if !dir.join(".gitmodules").is_file() {
        return Ok(copies);
    }
    let index = repo.run(&["ls-files", "--stage", "-z"]).dir(dir).bytes().await?;
    for entry in fields(&index).filter_map(|entry| entry.strip_prefix(b"160000 ")) {
        let entry = String::from_utf8_lossy(entry);
        let Some((commit, path)) = entry.split_once(" 0\t") else { continue };
        let place = original.join(path);
        let found = UserCheckout::around(git, &place).await.ok().flatten();
        let Some(found) = found.filter(|found| found.top == place && !found.partial) else {
            continue;
        };
        let scratch = tempfile::tempdir_in(&repo.dir)?;
        let lender = Repo::borrowing(git, scratch.path().to_owned(), Some(&found.common))?;
        if lender.has(&[commit]).await? {
            let (dir, commit) = (dir.join(path), commit.to_owned());
            let inner = Repo::create(git, dir.join(".git"), "[core]\n\tbare = false\n")?;
            fs::write(inner.dir.join("HEAD"), format!("{commit}\n"))?;
            copy_history(&lender, &inner, &[&commit]).await?;
            check_out(&inner, &dir).await?;
            copies.extend(Box::pin(copy_submodules(git, &inner, &dir, &place)).await?);
            copies.push((inner, dir));
        }
    }
    Ok(copies)
}
