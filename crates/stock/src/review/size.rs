//! How much of a diff a review can read.

use harness_model::pull::{ChangedFile, Diff};

/// Files and changed lines: up to the first pair one diff is read whole, up to the second by file.
const WHOLE: (usize, u64) = (49, 2_999);
const LARGEST: (usize, u64) = (200, 10_000);
const GENERATED: [&str; 11] = [
    ".lock",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    ".min.js",
    ".min.css",
    ".js.map",
    ".pb.go",
    "_pb2.py",
    ".generated.ts",
    ".snap",
];

pub(super) fn is_too_large(diff: &Diff) -> bool {
    !diff.complete || !within(diff.files.iter().filter(|file| !is_generated(file)), LARGEST)
}

pub(super) fn is_small(diff: &Diff) -> bool {
    diff.complete && within(diff.files.iter(), WHOLE)
}

fn within<'a>(
    files: impl Iterator<Item = &'a ChangedFile> + Clone,
    (most, lines): (usize, u64),
) -> bool {
    files.clone().count() <= most && files.map(|f| f.additions + f.deletions).sum::<u64>() <= lines
}

pub(super) fn is_generated(file: &ChangedFile) -> bool {
    GENERATED.iter().any(|ending| file.path.ends_with(ending))
}
