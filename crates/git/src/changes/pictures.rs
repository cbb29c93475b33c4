//! Pictures that a flow's commands leave. GitHub has no way to upload one, so they become a commit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use harness_model::Error;
use harness_model::change::ChangeSet;
use harness_model::mask::Masker;

use super::{CheckedCommits, stored};
use crate::{GitError, Source};

/// In a step's directory.
pub const FOLDER: &str = "pictures";
const MAX_PICTURES: usize = 20;
const MAX_BYTES: u64 = 5 << 20;
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

/// By name. Whatever wrote `dir` is not trusted.
fn read(dir: &Path, masker: &Masker) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let is_folder = dir.symlink_metadata().is_ok_and(|about| about.is_dir());
    let entries = is_folder.then(|| dir.read_dir().ok()).flatten().into_iter().flatten().flatten();
    let mut pictures = BTreeMap::new();
    for (index, entry) in entries.enumerate() {
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let path = entry.path();
        let stem =
            path.file_stem().unwrap_or_default().to_string_lossy().replace(|c| !plain(c), "-");
        let refuse = |why: String| Error::failed(format!("the picture {stem} is refused: {why}"));
        let bytes =
            harness_runtime::read_regular(&path, MAX_BYTES).map_err(|e| refuse(e.to_string()))?;
        if index == MAX_PICTURES || !bytes.starts_with(PNG) || masker.find(&bytes).is_some() {
            return Err(refuse(format!(
                "a step may leave {MAX_PICTURES} PNG files, with no secret"
            )));
        }
        let mut names =
            (1..).map(|n| if n == 1 { format!("{stem}.png") } else { format!("{stem}-{n}.png") });
        let name = names.find(|name| !pictures.contains_key(name)).unwrap_or_default();
        pictures.insert(name, bytes);
    }
    Ok(pictures)
}

/// Copies what commands left in `from` to their step's directory.
pub fn keep(from: &Path, step: &Path, masker: &Masker) -> Result<(), Error> {
    let pictures = read(from, masker)?;
    Ok(pictures
        .iter()
        .try_for_each(|(name, bytes)| stored::write(&step.join(FOLDER).join(name), bytes))?)
}

/// A commit with the pictures of some steps, each an id and a directory, if they left any.
pub async fn check<'a>(
    source: &'a Source,
    steps: &[(String, PathBuf)],
    masker: &Masker,
) -> Result<Option<CheckedCommits<'a>>, Error> {
    let mut pictures = BTreeMap::new();
    for (id, dir) in steps {
        let own = read(&dir.join(FOLDER), masker)?.into_iter();
        pictures.extend(own.map(|(name, bytes)| (format!("{id}-{name}"), bytes)));
    }
    if pictures.is_empty() {
        return Ok(None);
    }
    let (head, paths) = (commit(source, &pictures).await?, pictures.into_keys().collect());
    Ok(Some(CheckedCommits::new(source, ChangeSet { head, paths, ..ChangeSet::default() })))
}

/// The same pictures always give the same commit, so pushing it again changes nothing.
async fn commit(source: &Source, pictures: &BTreeMap<String, Vec<u8>>) -> Result<String, GitError> {
    let store = async |kind, content: Vec<u8>| {
        let call = source.store.run(&["hash-object", "-w", "--stdin", "-t", kind]).input(content);
        Ok::<_, GitError>(call.text().await?.trim().to_owned())
    };
    let mut listing = String::new();
    for (name, bytes) in pictures {
        listing += &format!("100644 blob {}\t{name}\n", store("blob", bytes.clone()).await?);
    }
    let tree = source.store.run(&["mktree"]).input(listing).text().await?;
    let who = "harness <harness@localhost> 0 +0000";
    let text =
        format!("tree {}\nauthor {who}\ncommitter {who}\n\nPictures [skip ci]\n", tree.trim());
    store("commit", text.into_bytes()).await
}
