//! Whether files are in the form in which the repository stores them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use harness_model::failure::{Category, Failure};
use harness_model::mask::Masker;

use super::history::{self, Touch};
use super::inspect::{FILE_BYTES, TOTAL_BYTES, secret};
use super::{Result, Unfinished, invalid, stored};
use crate::lfs::{self, Pointer};
use crate::{Repo, attributes};

/// Files that hold conflict markers on purpose are given this attribute, for git's own sake.
const MARKER_SIZE: &str = "conflict-marker-size";

/// The files in which `net` leaves more conflicts than there were. `rules` has the attributes.
async fn conflicts(store: &Repo, net: &[&Touch], rules: &str) -> Result<Vec<String>> {
    let files: Vec<&Touch> = net.iter().copied().filter(|touch| touch.new.is_file()).collect();
    let contents = store
        .read_up_to(
            &Vec::from_iter(files.iter().map(|it| it.new.id.as_str())),
            FILE_BYTES,
            TOTAL_BYTES,
        )
        .await?;
    let mut found = Vec::new();
    for (touch, content) in files.into_iter().zip(contents) {
        let count = content.as_deref().map_or(0, count_conflicts);
        if count == 0 {
            continue;
        }
        let earlier = store.read_up_to(&[&touch.old.id], FILE_BYTES, TOTAL_BYTES).await?;
        let meant = !attributes::of(store, rules, &[&touch.path], MARKER_SIZE).await?.is_empty();
        if !meant && count > earlier.iter().flatten().map(|it| count_conflicts(it)).sum() {
            found.push(touch.name());
        }
    }
    Ok(found)
}

/// Openings and ends are counted apart, since a line of `=` alone is also a heading's underline.
fn count_conflicts(content: &[u8]) -> usize {
    let is_marker = |line: &&[u8]| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ");
    content.split(|byte| *byte == b'\n').filter(is_marker).count()
}

/// The folders that `net` records as a submodule which `.gitmodules` does not know. Their files
/// are in no commit.
async fn nested_repositories(store: &Repo, net: &[&Touch], head: &str) -> Result<Vec<String>> {
    let mut new: Vec<String> = net
        .iter()
        .filter(|it| it.new.is_submodule() && !it.old.is_submodule())
        .map(|it| it.name())
        .collect();
    if !new.is_empty() {
        let list = ["config", "--blob", &format!("{head}:.gitmodules"), "--get-regexp", r"\.path$"];
        let listing = store.run(&list).text().await.unwrap_or_default();
        new.retain(|path| !listing.lines().any(|line| line.ends_with(&format!(".path {path}"))));
    }
    Ok(new)
}

/// What a change holds that is half done.
pub(super) async fn unfinished(
    store: &Repo,
    change: &[Touch],
    head: &str,
) -> Result<Vec<Unfinished>> {
    let net = Vec::from_iter(change);
    let (conflicts, nested) =
        tokio::try_join!(conflicts(store, &net, head), nested_repositories(store, &net, head))?;
    let conflicts = (!conflicts.is_empty()).then_some(Unfinished::Conflicts(conflicts));
    Ok(conflicts
        .into_iter()
        .chain((!nested.is_empty()).then_some(Unfinished::Repositories(nested)))
        .collect())
}

/// The LFS objects that the commits add. Refuses a file that some filter should have stored, since
/// what it leaves in the working tree, such as decrypted text, may be just what must not be pushed.
pub(super) async fn filtered(
    store: &Repo,
    touches: &[&Touch],
    [base, head]: [&str; 2],
) -> Result<BTreeMap<Pointer, String>> {
    let files: Vec<&Touch> =
        touches.iter().copied().filter(|it| it.new.is_file() && it.new.id != it.old.id).collect();
    let paths = Vec::from_iter(files.iter().map(|touch| touch.path.as_slice()));
    let (before, now) = tokio::try_join!(
        attributes::of(store, base, &paths, "filter"),
        attributes::of(store, head, &paths, "filter")
    )?;
    let mut pointers = BTreeMap::new();
    for touch in files {
        let mut filters = now.get(&touch.path).into_iter().chain(before.get(&touch.path));
        if let Some(other) = filters.find(|name| *name != lfs::FILTER) {
            return Err(refused(
                touch,
                &format!("is stored through the filter {other}, which harness cannot run"),
            ));
        }
        if !now.contains_key(&touch.path) {
            continue;
        }
        let [new, old] = lfs::pointers(store, &[&touch.new.id, &touch.old.id])
            .await?
            .try_into()
            .map_err(|_| invalid("git lost count"))?;
        match (new, old) {
            (Some(pointer), _) => _ = pointers.insert(pointer, touch.name()),
            // The repository never stored it through LFS, whatever its attributes say.
            (None, None) if touch.old.is_file() && before.contains_key(&touch.path) => {}
            (None, _) if touch.new.is_empty() => {}
            (None, _) => {
                return Err(refused(
                    touch,
                    "belongs in Git LFS, but was committed whole; is git-lfs installed?",
                ));
            }
        }
    }
    Ok(pointers)
}

fn refused(touch: &Touch, why: &str) -> Failure {
    Category::ContentFilter.because(format!("{} {why}", touch.name()))
}

/// The content of each of `pointers` that `folder` holds, checked like that of any other file.
pub(super) fn lfs_contents<'a>(
    pointers: &'a BTreeMap<Pointer, String>,
    folder: &Path,
    masker: &Masker,
) -> Result<Vec<(&'a Pointer, Vec<u8>)>> {
    let (mut contents, mut room) = (Vec::new(), TOTAL_BYTES);
    for (pointer, name) in pointers.iter().filter(|(pointer, _)| folder.join(&pointer.oid).exists())
    {
        let too_much = || {
            invalid(format!("{name} passes the limit of {} MiB of LFS files.", TOTAL_BYTES >> 20))
        };
        room = room.checked_sub(pointer.size).ok_or_else(too_much)?;
        let content = stored::read_regular(&folder.join(&pointer.oid), pointer.size)?;
        if Pointer::of(&content) != *pointer {
            return Err(invalid(format!(
                "The content of {name} is not what its LFS pointer says."
            )));
        }
        if let Some(kind) = masker.find(&content) {
            return Err(secret(&format!("{kind} in {name}")));
        }
        contents.push((pointer, content));
    }
    Ok(contents)
}

/// Takes the run directory's LFS objects into the clean repository, and gives their ids. An object
/// that is not among them must be one that a moved file already had.
pub(super) async fn admit_lfs(
    store: &Repo,
    touches: &[&Touch],
    ends: [&str; 2],
    (run_dir, masker): (&Path, &Masker),
) -> Result<Vec<String>> {
    let pointers = filtered(store, touches, ends).await?;
    if pointers.is_empty() {
        return Ok(Vec::new());
    }
    let elsewhere =
        ["config", "--blob", &format!("{}:.lfsconfig", ends[1]), "--get-regexp", "url$"];
    if store.run(&elsewhere).text().await.is_ok() {
        return Err(Category::ContentFilter.because(
            ".lfsconfig names an LFS server of its own, to which harness does not write",
        ));
    }
    let contents = lfs_contents(&pointers, &run_dir.join(stored::LFS), masker)?;
    let olds = Vec::from_iter(touches.iter().map(|touch| touch.old.id.as_str()));
    let mut had: BTreeSet<Pointer> =
        lfs::pointers(store, &olds).await?.into_iter().flatten().collect();
    for (pointer, content) in &contents {
        stored::write(&lfs::objects(&store.dir).join(pointer.path()), content)?;
        had.insert((*pointer).clone());
    }
    match pointers.iter().find(|(pointer, _)| !had.contains(pointer)) {
        Some((_, name)) => Err(Category::ContentFilter
            .because(format!("{name} points to an LFS object that the agent did not leave"))),
        None => Ok(contents.iter().map(|(pointer, _)| pointer.oid.clone()).collect()),
    }
}

/// What `head` changes that `start` had not changed in the same way, both against `base`.
pub(super) async fn own_change(
    store: &Repo,
    base: &str,
    start: &str,
    head: &str,
) -> Result<(Vec<Touch>, Vec<Touch>)> {
    let (before, net) = tokio::try_join!(
        history::net_change(store, base, start),
        history::net_change(store, base, head)
    )?;
    let before: BTreeSet<_> = before.iter().map(Touch::outcome).collect();
    let own = net.iter().filter(|touch| !before.contains(&touch.outcome())).cloned().collect();
    Ok((own, net))
}
