//! The repository that the user is working in.

use std::path::{Path, PathBuf};

use harness_model::Error;

pub(crate) fn repository_root() -> Result<PathBuf, Error> {
    let here = std::env::current_dir().map_err(Error::usage)?;
    let root = here.ancestors().find(|dir| dir.join(".git").exists()).map(Path::to_owned);
    Ok(root.unwrap_or(here))
}
