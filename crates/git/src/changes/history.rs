//! Reading a chain of commits, and the few ways in which we rewrite one.

use std::collections::{BTreeMap, BTreeSet};

use harness_model::change::SCRATCH_DIRS;
use harness_model::committer::{AGENT_TRAILER, agent_of, agent_trailer, is_bot};

use super::{Result, invalid};
use crate::command::fields;
use crate::repo::lines;
use crate::{GitError, Repo};

const COMMITS: usize = 1_000;
const COMMIT_BYTES: u64 = 256 << 10;
const TOUCHES: usize = 100_000;

pub(super) struct Commit {
    pub(super) id: String,
    pub(super) raw: Vec<u8>,
    pub(super) touches: Vec<Touch>,
}

/// A path that differs from every parent.
#[derive(Debug, Clone)]
pub(super) struct Touch {
    pub(super) path: Vec<u8>,
    /// In the first parent.
    pub(super) old: Entry,
    pub(super) new: Entry,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    mode: String,
    pub(super) id: String,
}

impl Entry {
    /// Neither absent nor a submodule.
    pub(super) fn has_content(&self) -> bool {
        !matches!(self.mode.as_str(), "000000" | "160000")
    }

    pub(super) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub(super) fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    pub(super) fn is_empty(&self) -> bool {
        self.id == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
    }

    pub(super) fn is_link(&self) -> bool {
        self.mode == "120000"
    }
}

impl Touch {
    pub(super) fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }

    pub(super) fn outcome(&self) -> (&[u8], &Entry) {
        (&self.path, &self.new)
    }

    fn is_scratch(&self) -> bool {
        let mut folders = self.path.split(|byte| *byte == b'/').rev().skip(1);
        folders.any(|folder| SCRATCH_DIRS.iter().any(|name| name.as_bytes() == folder))
    }
}

impl Commit {
    /// The header lines and the message.
    fn parts(&self) -> (&[u8], &[u8]) {
        let end = self.raw.windows(2).position(|pair| pair == b"\n\n").unwrap_or(self.raw.len());
        (&self.raw[..end], self.raw.get(end + 2..).unwrap_or_default())
    }

    fn raw_headers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let lines = self.parts().0.split(|byte| *byte == b'\n');
        lines.filter_map(move |line| line.strip_prefix(name.as_bytes())?.strip_prefix(b" "))
    }

    fn headers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = String> + 'a {
        self.raw_headers(name).map(|value| String::from_utf8_lossy(value).into_owned())
    }

    pub(super) fn header(&self, name: &str) -> Vec<u8> {
        self.raw_headers(name).next().unwrap_or_default().to_vec()
    }

    /// Of the `author` or the `committer`.
    pub(super) fn date(&self, role: &str) -> String {
        let person = self.headers(role).next().unwrap_or_default();
        person.rsplit_once("> ").unwrap_or_default().1.to_owned()
    }

    pub(super) fn tree(&self) -> String {
        self.headers("tree").next().unwrap_or_default()
    }

    pub(super) fn is_signed(&self) -> bool {
        self.raw_headers("gpgsig").next().is_some()
    }

    pub(super) fn raw_message(&self) -> &[u8] {
        self.parts().1
    }

    pub(super) fn message(&self) -> String {
        String::from_utf8_lossy(self.raw_message()).into_owned()
    }

    /// The message without the trailers that we add.
    pub(super) fn own_words(&self) -> String {
        let message = self.message();
        let stamped = agent_of(&message).is_some();
        let added = |line: &str| {
            stamped && (line.starts_with(AGENT_TRAILER) || line.starts_with("Signed-off-by:"))
        };
        Vec::from_iter(message.lines().filter(|line| !added(line))).join("\n").trim().to_owned()
    }

    pub(super) fn parents(&self) -> Vec<String> {
        self.headers("parent").collect()
    }

    /// What a rebase keeps: the author, the date and the message.
    pub(super) fn identity(&self) -> (Option<String>, String) {
        (self.headers("author").next(), self.message().trim().to_owned())
    }

    /// Made by an agent, and amended by nobody else.
    pub(super) fn is_ours(&self) -> bool {
        let message = self.message();
        let trailer = agent_of(&message).map(|agent| agent_trailer(agent, &self.tree()));
        trailer.is_some_and(|trailer| message.lines().any(|line| line == trailer))
            || self.headers("author").chain(self.headers("committer")).all(|person| {
                let (name, rest) = person.split_once(" <").unwrap_or_default();
                is_bot(name, rest.split('>').next().unwrap_or_default())
            })
    }

    /// The same commit, dates included, with another tree and parents.
    pub(super) async fn remade(
        &self,
        store: &Repo,
        tree: &str,
        parents: &[String],
    ) -> Result<String> {
        let (headers, message) = self.parts();
        let mut raw = format!("tree {tree}\n").into_bytes();
        raw.extend(parents.iter().flat_map(|parent| format!("parent {parent}\n").into_bytes()));
        let kept = |line: &&[u8]| {
            ["author ", "committer ", "encoding "].iter().any(|h| line.starts_with(h.as_bytes()))
        };
        raw.extend(
            headers
                .split(|byte| *byte == b'\n')
                .filter(kept)
                .flat_map(|line| line.iter().chain(b"\n")),
        );
        raw.extend(b"\n".iter().chain(message));
        store_commit(store, raw).await
    }
}

pub(super) async fn store_commit(store: &Repo, raw: Vec<u8>) -> Result<String> {
    Ok(store.run(&["hash-object", "-t", "commit", "-w", "--stdin"]).input(raw).text().await?)
}

/// The commits that `head` has and none of `known` has, parents first.
pub(super) async fn commits(store: &Repo, head: &str, known: &[String]) -> Result<Vec<Commit>> {
    let limit = format!("--max-count={}", COMMITS + 1);
    let list = store.run(&["rev-list", "--topo-order", "--reverse", &limit, head, "--not"]);
    let ids = list.args(known).text().await.map_err(invalid)?;
    let ids: Vec<&str> = ids.lines().collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let sizes = store.look_up(&ids).await?;
    if ids.len() > COMMITS || sizes.iter().flatten().any(|(_, size)| *size > COMMIT_BYTES) {
        let bytes = COMMIT_BYTES >> 10;
        return Err(invalid(format!(
            "The limit is {COMMITS} commits, each with a message of under {bytes} KiB."
        )));
    }
    let diff = store.git.run_bounded(&[
        "diff-tree",
        "--stdin",
        "-r",
        "-c",
        "--raw",
        "-z",
        "--root",
        "--no-renames",
    ]);
    let (raw, diff) = tokio::join!(store.read(&ids), diff.input(lines(&ids)).bytes());
    let mut touches = parse_touches(&diff.map_err(too_wide)?)?;
    let commit = |(id, raw): (&str, _)| Commit {
        id: id.to_owned(),
        raw,
        touches: touches.remove(id).unwrap_or_default(),
    };
    Ok(ids.into_iter().zip(raw?).map(commit).collect())
}

/// What `head` changes since it parted from `base`, as a pull request would show it.
pub(super) async fn net_change(store: &Repo, base: &str, head: &str) -> Result<Vec<Touch>> {
    if base == head {
        return Ok(Vec::new());
    }
    let fork = store.run(&["merge-base", base, head]).answer().await?;
    let fork = fork.ok_or_else(|| invalid("The commits share no history with the base."))?;
    let diff =
        store.git.run_bounded(&["diff-tree", "-r", "--raw", "-z", "--no-renames", &fork, head]);
    Ok(parse_touches(&diff.bytes().await.map_err(too_wide)?)?.into_values().flatten().collect())
}

fn too_wide(cause: impl std::fmt::Display) -> harness_model::failure::Failure {
    invalid(format!("The limit is {TOUCHES} changed files: {cause}"))
}

/// Raw diff output, by commit.
fn parse_touches(output: &[u8]) -> Result<BTreeMap<String, Vec<Touch>>> {
    let (mut by_commit, mut commit, mut count) = (BTreeMap::<_, Vec<_>>::new(), String::new(), 0);
    let mut fields = fields(output);
    while let Some(field) = fields.next() {
        let field = String::from_utf8_lossy(field);
        let words: Vec<&str> = field.trim_start_matches(':').split(' ').collect();
        // A mode for each parent and the result, as many ids, and a status.
        let sides = words.len() / 2;
        if sides == 0 {
            commit = field.into_owned();
            continue;
        }
        count += 1;
        if count > TOUCHES {
            return Err(too_wide("the commits change more"));
        }
        let entry = |side: usize| Entry {
            mode: words[side].to_owned(),
            id: words[sides + side].to_owned(),
        };
        let path = fields.next().unwrap_or_default().to_vec();
        by_commit.entry(commit.clone()).or_default().push(Touch {
            path,
            old: entry(0),
            new: entry(sides - 1),
        });
    }
    Ok(by_commit)
}

pub(super) async fn tree_of(store: &Repo, commit: &str) -> Result<String> {
    Ok(store.run(&["rev-parse", &format!("{commit}^{{tree}}")]).text().await?)
}

/// The new head and commits once the scratch folders are taken out of every commit.
pub(super) async fn cleaned(
    store: &Repo,
    head: &str,
    known: &[String],
) -> Result<(String, Vec<Commit>)> {
    let all = commits(store, head, known).await?;
    let mut seen = BTreeSet::new();
    let first =
        all.iter().flat_map(|commit| &commit.touches).filter(|touch| seen.insert(&touch.path));
    let unwanted = first.filter(|touch| touch.is_scratch());
    let unwanted: BTreeMap<&Vec<u8>, &Entry> =
        unwanted.map(|touch| (&touch.path, &touch.old)).collect();
    let restore = |(path, old): (&&Vec<u8>, &&Entry)| {
        [format!("{} {}\t", old.mode, old.id).as_bytes(), path, b"\0"].concat()
    };
    let restored: Vec<u8> = unwanted.iter().flat_map(restore).collect();
    if restored.is_empty() {
        return Ok((head.to_owned(), all));
    }
    let scratch = tempfile::tempdir_in(&store.dir).map_err(GitError::from)?;
    let git = store.git.with("GIT_INDEX_FILE", scratch.path().join("index"));
    let mut remade: BTreeMap<String, String> = BTreeMap::new();
    for commit in &all {
        let parents: Vec<String> =
            commit.parents().into_iter().map(|id| remade.get(&id).cloned().unwrap_or(id)).collect();
        let id = match &parents[..] {
            [parent]
                if !commit.touches.is_empty()
                    && commit.touches.iter().all(|touch| unwanted.contains_key(&touch.path)) =>
            {
                parent.clone()
            }
            _ => {
                git.run(&["read-tree", &commit.id]).bytes().await.map_err(invalid)?;
                git.run(&["update-index", "-z", "--index-info"])
                    .input(restored.clone())
                    .bytes()
                    .await?;
                commit.remade(store, &git.run(&["write-tree"]).text().await?, &parents).await?
            }
        };
        remade.insert(commit.id.clone(), id);
    }
    let head = remade.remove(head).unwrap_or_else(|| head.to_owned());
    let left = commits(store, &head, known).await?;
    Ok((head, left))
}
