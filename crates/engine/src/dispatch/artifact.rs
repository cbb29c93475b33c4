//! What CI may keep of the run directories.

use std::fs;
use std::path::Path;

use harness_runtime::RESULT_FILE;

use crate::run_dir::{self, RunDir};
use crate::{Error, ProjectContext, changes, flow, hooks};

/// Commits that were blocked for a secret.
const WITHHELD: &str = "withheld";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Everything,
    /// What `apply` and `undo` need.
    ForApply,
    /// Of a run that has been applied to the end.
    ForUndo,
}

pub(super) fn save(ctx: &ProjectContext, from: &Path, to: &Path, keep: Keep) -> Result<(), Error> {
    copy(ctx, from, to, keep)?;
    run_dir::write_files(to, (keep == Keep::ForUndo).then_some((run_dir::APPLIED, &b"\n"[..])))
}

/// Copies regular files alone.
fn copy(ctx: &ProjectContext, from: &Path, to: &Path, keep: Keep) -> Result<(), Error> {
    let run = (keep == Keep::ForApply).then(|| RunDir::open(from).ok()).flatten();
    let def = run.and_then(|(_, record)| ctx.agent(&record.job.agent).ok());
    // A script that `apply` runs may read any part of the result, and any file of the output.
    let scripted = (def.iter().flat_map(|def| &def.hooks))
        .any(|hooks| hooks.validation.is_some() || hooks.post.is_some());
    let needed = |path: &Path| {
        let is_one_of = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
        let for_apply = is_one_of(&[RESULT_FILE, hooks::METRICS])
            || is_one_of(&changes::FOR_APPLY)
            || from.ends_with(flow::pictures::FOLDER);
        keep == Keep::Everything
            || keep == Keep::ForApply && for_apply
            || is_one_of(&[run_dir::RECORD, run_dir::RECEIPTS, flow::state::FILE])
    };
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let (name, source, sink) = (entry.file_name(), entry.path(), to.join(entry.file_name()));
        let Ok(kind) = entry.file_type() else { continue };
        if kind.is_dir() {
            match name.to_str() {
                Some(WITHHELD) => {}
                Some(hooks::OUTPUT) if scripted => copy(ctx, &source, &sink, Keep::Everything)?,
                Some(hooks::OUTPUT | run_dir::CONTEXT) if keep != Keep::Everything => {}
                _ => copy(ctx, &source, &sink, keep)?,
            }
        } else if let Some(def) = def.as_ref().filter(|_| name == RESULT_FILE && !scripted) {
            // What cannot be read here is of no use to `apply`.
            let bytes = run_dir::read_regular(&source, run_dir::MAX_RESULT_BYTES);
            let Ok(mut result) = serde_json::from_slice(&bytes.unwrap_or_default()) else {
                continue;
            };
            harness_stock::withhold(def, &mut result);
            run_dir::write_files(to, [(RESULT_FILE, result.to_string().as_bytes())])?;
        } else if kind.is_file() && needed(&source) {
            let copied = fs::create_dir_all(to).and_then(|()| fs::copy(&source, &sink));
            copied.map_err(|error| Error::io("copy", &source, &error))?;
        }
    }
    Ok(())
}
