//! The files that set-up left in a working tree, which are not the agent's work unless it changes them.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::command::as_path;

/// The path of a file, which need not be text.
pub(crate) type FilePath = Vec<u8>;

const HASHED_BYTES: u64 = 8 << 20;

/// Each file that set-up made, with its fingerprint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SetUp(Vec<(FilePath, Option<u64>)>);

impl SetUp {
    pub(crate) fn of(top: &Path, mut paths: Vec<FilePath>) -> Self {
        paths.sort();
        Self(
            paths
                .into_iter()
                .map(|path| (path.clone(), fingerprint(&top.join(as_path(&path)))))
                .collect(),
        )
    }

    pub(crate) fn has(&self, path: &FilePath) -> bool {
        self.0.binary_search_by_key(&path, |(own, _)| own).is_ok()
    }

    pub(crate) fn changed(&self, top: &Path) -> Vec<FilePath> {
        let differs = |(path, was): &&(FilePath, Option<u64>)| {
            fingerprint(&top.join(as_path(path))).is_some_and(|now| Some(now) != *was)
        };
        self.0.iter().filter(differs).map(|(path, _)| path.clone()).collect()
    }
}

/// `None` for anything but a regular file that can be read.
fn fingerprint(path: &Path) -> Option<u64> {
    let size = path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?.len();
    let mut hasher = DefaultHasher::new();
    hasher.write_u64(size);
    if size <= HASHED_BYTES {
        hasher.write(&std::fs::read(path).ok()?);
    }
    Some(hasher.finish())
}
