//! What a repository's `.gitattributes` files say of its paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::command::{Result, as_path, fields, with_nuls};
use crate::repo::Repo;

const FILE: &str = ".gitattributes";
/// The paths whose line ends git changes whatever is stored. With `text=auto` it leaves them.
const ALWAYS_TEXT: [&str; 3] = [":(attr:text)", ":(attr:!text eol=crlf)", ":(attr:!text eol=lf)"];
/// How many attribute files are named on one command line.
const AT_ONCE: usize = 500;

/// The value that `commit` gives an attribute, for each of `paths` that has one.
pub(crate) async fn of(
    store: &Repo,
    commit: &str,
    paths: &[&[u8]],
    attribute: &str,
) -> Result<BTreeMap<Vec<u8>, String>> {
    let folders: BTreeSet<&Path> =
        paths.iter().flat_map(|path| as_path(path).ancestors().skip(1)).collect();
    let (files, mut entries) =
        (Vec::from_iter(folders.iter().map(|folder| folder.join(FILE))), Vec::new());
    for some in files.chunks(AT_ONCE) {
        entries.extend(store.run(&["ls-tree", "-z", commit, "--"]).args(some).bytes().await?);
    }
    if entries.is_empty() {
        return Ok(BTreeMap::new());
    }
    // An index that holds those files alone.
    let scratch = tempfile::tempdir_in(&store.dir)?;
    let git = store.git.with("GIT_INDEX_FILE", scratch.path().join("index"));
    git.run(&["update-index", "-z", "--index-info"]).input(entries).bytes().await?;

    let answers = git
        .run(&["check-attr", "--cached", "-z", "--stdin", attribute])
        .input(with_nuls(paths))
        .bytes()
        .await?;
    let answers = Vec::from_iter(answers.split(|byte| *byte == 0));
    let given =
        answers.chunks_exact(3).filter(|it| !matches!(it[2], b"unspecified" | b"unset" | b""));
    Ok(given.map(|it| (it[0].to_vec(), String::from_utf8_lossy(it[2]).into_owned())).collect())
}

/// The entries of a working tree's index that match pathspecs, each a path and an object's id.
pub(crate) async fn matching(
    repo: &Repo,
    dir: &Path,
    pathspec: &str,
) -> Result<Vec<(Vec<u8>, String)>> {
    let list =
        repo.git.with("GIT_LITERAL_PATHSPECS", "0").run(&["ls-files", "--stage", "-z", pathspec]);
    let entry = |line: &[u8]| {
        let (facts, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
        let id = str::from_utf8(facts).ok()?.strip_prefix("100")?.split(' ').nth(1)?;
        Some((path[1..].to_vec(), id.to_owned()))
    };
    Ok(fields(&list.dir(dir).bytes().await?).filter_map(entry).collect())
}

pub(crate) async fn exist(repo: &Repo, dir: &Path) -> Result<bool> {
    Ok(!matching(repo, dir, &format!(":(glob)**/{FILE}")).await?.is_empty())
}

/// The files that are stored with CRLF although their attributes say otherwise. Git would take
/// them for modified, and `git add -A` would rewrite them.
pub(crate) async fn stored_with_crlf(repo: &Repo, dir: &Path) -> Result<Vec<Vec<u8>>> {
    let grep =
        repo.git.with("GIT_LITERAL_PATHSPECS", "0").run(&["grep", "--cached", "-lzF", "\r", "--"]);
    let found = grep.args(ALWAYS_TEXT).dir(dir).output().await?;
    Ok(fields(&found.stdout).map(<[u8]>::to_vec).collect())
}

/// Has one working tree take these files as they are stored, and writes them again.
pub(crate) async fn switch_off(repo: &Repo, dir: &Path, paths: &[Vec<u8>]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut rules = Vec::new();
    for path in paths {
        // An attribute's pattern ends at a space, escaped or not, unless it is in quotes.
        let quoted =
            literal_pattern(path).into_iter().flat_map(|byte| format!("\\{byte:03o}").into_bytes());
        rules.extend([b'"'].into_iter().chain(quoted).chain(*b"\" -text -filter\n"));
        std::fs::remove_file(dir.join(as_path(path)))?;
    }
    std::fs::write(repo.dir.join("info/attributes"), rules)?;
    repo.run(&["checkout-index", "--index", "-z", "--stdin"])
        .dir(dir)
        .input(with_nuls(paths))
        .bytes()
        .await
        .map(drop)
}

/// A pattern for one path from the top of the working tree.
pub(crate) fn literal_pattern(path: &[u8]) -> Vec<u8> {
    let escaped = path.iter().flat_map(|byte| match byte {
        b'\\' | b'*' | b'?' | b'[' | b' ' => vec![b'\\', *byte],
        b'\n' | b'\r' => vec![b'?'],
        _ => vec![*byte],
    });
    std::iter::once(b'/').chain(escaped).collect()
}
