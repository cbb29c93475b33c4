//! The agent's private copy of the repository.
//!
//! It is built from commits, so it holds nothing else of the user's: no stash, other branch,
//! uncommitted file, setting or credential. Once a sandbox has had it, nothing outside runs git in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::io::Write;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use harness_model::change::{SCRATCH_DIRS, bot_email};
use harness_model::job::Pins;

use harness_forge::{FetchRemote, Remote};

use tempfile::TempDir;

use crate::checkout::UserCheckout;
use crate::command::{Git, Result, fields};
use crate::layout::Layout;
use crate::repo::{Repo, lines};
use crate::{HEADS, Source};

use harness_jail::remove_tree;

pub struct Workspace {
    dir: PathBuf,
    /// The repository and its submodules, each with its working tree.
    repos: Vec<(Repo, PathBuf)>,
    pub layout: Layout,
    scratch: TempDir,
}

impl Workspace {
    /// `author` is the name on the commits that are made in it, such as `harness-code`.
    pub async fn create(source: &Source, layout: Layout, author: &str) -> Result<Self> {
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
        Ok(Self { dir, repos, layout, scratch })
    }

    /// A copy for a user's script, with `remote` as its origin. No sandbox may be given it.
    pub async fn for_script(
        source: &Source,
        layout: Layout,
        author: &str,
        remote: &FetchRemote,
    ) -> Result<Self> {
        let copy = Self::create(source, layout, author).await?;
        let mut config = fs::File::options().append(true).open(copy.dir.join(".git/config"))?;
        let url = serde_json::Value::from(remote.url());
        writeln!(config, "[remote \"origin\"]\n\turl = {url}\n[push]\n\tdefault = current")?;
        Ok(copy)
    }

    /// The top of the working tree, inside the sandbox and out.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The commits that the work will be judged against.
    pub fn pins(&self) -> &Pins {
        &self.layout.pins
    }

    /// Takes files and folders with these names, at any depth, out of the working tree, in such a
    /// way that git still shows them and no commit records their absence. Call it before a sandbox has the copy.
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
