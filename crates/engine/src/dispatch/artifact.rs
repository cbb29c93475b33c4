//! What CI may keep of the run directories.

use std::fs;
use std::path::Path;

use crate::{Error, changes, flow, run_dir};

/// Commits that were blocked for a secret.
const WITHHELD: &str = "withheld";

/// Copies the regular files below `from`: for a public repository, only what `apply` and `undo` need.
pub(super) fn copy(from: &Path, to: &Path, public: bool) -> Result<(), Error> {
    let needed = |path: &Path| {
        let names =
            [run_dir::RECORD, run_dir::RECEIPTS, harness_runtime::RESULT_FILE, flow::state::FILE];
        names.iter().chain(&changes::FOR_APPLY).any(|name| path.ends_with(name))
            || path.ends_with(crate::hooks::METRICS)
            || from.ends_with(flow::pictures::FOLDER)
    };
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let (name, source) = (entry.file_name(), entry.path());
        let Ok(kind) = entry.file_type() else { continue };
        if kind.is_dir() && name != WITHHELD && !(public && name == run_dir::CONTEXT) {
            // A post-script may read any file of the output.
            copy(&source, &to.join(&name), public && name != crate::hooks::OUTPUT)?;
        } else if kind.is_file() && (!public || needed(&source)) {
            let copied = fs::create_dir_all(to).and_then(|()| fs::copy(&source, to.join(&name)));
            copied.map_err(|error| Error::io("copy", &source, &error))?;
        }
    }
    Ok(())
}
