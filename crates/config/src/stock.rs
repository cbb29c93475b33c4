//! The stock files, embedded in the program. build.rs names the same folders.

use include_dir::{Dir, include_dir};

/// The name of their folder in diagnostics.
pub(crate) const LABEL: &str = "(stock)";

const FLOWS: (&str, &[u8]) = ("flows.yml", include_bytes!("../../../flows.yml"));

static FOLDERS: [(&str, Dir<'static>); 7] = [
    ("agents", include_dir!("$CARGO_MANIFEST_DIR/../../agents")),
    ("harness", include_dir!("$CARGO_MANIFEST_DIR/../../harness")),
    ("policies", include_dir!("$CARGO_MANIFEST_DIR/../../policies")),
    ("profiles", include_dir!("$CARGO_MANIFEST_DIR/../../profiles")),
    ("providers", include_dir!("$CARGO_MANIFEST_DIR/../../providers")),
    ("schemas", include_dir!("$CARGO_MANIFEST_DIR/../../schemas")),
    ("skills", include_dir!("$CARGO_MANIFEST_DIR/../../skills")),
];

pub(crate) fn file(path: &str) -> Option<&'static [u8]> {
    let Some((top, rest)) = path.split_once('/') else {
        return (path == FLOWS.0).then_some(FLOWS.1);
    };
    Some(folder(top)?.get_file(rest)?.contents())
}

/// The paths of the files under `dir`, at any depth.
pub(crate) fn paths_in(dir: &str) -> Vec<String> {
    let (top, rest) = dir.split_once('/').unwrap_or((dir, ""));
    let start =
        folder(top).and_then(|all| if rest.is_empty() { Some(all) } else { all.get_dir(rest) });
    let (mut open, mut paths) = (Vec::from_iter(start), Vec::new());
    while let Some(dir) = open.pop() {
        open.extend(dir.dirs());
        paths.extend(dir.files().map(|file| format!("{top}/{}", file.path().display())));
    }
    // An editor may have left hidden files in the checkout that this was built from.
    paths.retain(|path| !path.contains("/."));
    paths
}

fn folder(name: &str) -> Option<&'static Dir<'static>> {
    FOLDERS.iter().find(|(known, _)| *known == name).map(|(_, folder)| folder)
}
