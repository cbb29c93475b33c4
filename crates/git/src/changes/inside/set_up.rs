//! Taking note of what set-up did to the working tree.

use std::collections::BTreeMap;
use std::io::Write;

use super::Tree;
use crate::attributes::literal_pattern;
use crate::command::{Result, with_nuls};
use crate::set_up::SetUp;

/// A new folder with more files than this is a build product, and is passed over whole.
const WATCHED_FILES: usize = 200;

/// Undoes set-up's edits to tracked files, and keeps its new files out of `git add -A`.
pub(super) async fn note(tree: &Tree<'_>) -> Result<SetUp> {
    let git = &tree.repo.git;
    let edited = tree.paths(git, &["ls-files", "-z", "--modified"]).await?;
    let restore = git.run(&["checkout-index", "--force", "--index", "-z", "--stdin"]);
    restore.dir(tree.top).input(with_nuls(&edited)).bytes().await?;

    let list = ["ls-files", "-z", "--others", "--exclude-standard", "--directory"];
    let mut made =
        BTreeMap::from_iter(tree.paths(git, &list).await?.into_iter().map(|top| (top, Vec::new())));
    for file in tree.untracked(git).await? {
        if let Some((_, files)) = made.range_mut(..=file.clone()).next_back() {
            files.push(file);
        }
    }
    let (mut watched, mut excluded) = (Vec::new(), Vec::new());
    for (top, files) in made {
        if files.len() > WATCHED_FILES {
            excluded.push(top);
        } else {
            watched.extend(files);
        }
    }
    let mut exclude = std::fs::File::options()
        .append(true)
        .create(true)
        .open(tree.repo.dir.join("info/exclude"))?;
    let patterns = excluded.iter().chain(&watched).map(|path| literal_pattern(path));
    exclude.write_all(
        &patterns.flat_map(|pattern| [pattern, vec![b'\n']]).flatten().collect::<Vec<_>>(),
    )?;
    Ok(SetUp::of(tree.top, watched))
}
