//! Commits in a run directory: a git bundle, and a record of where they came from.

use std::collections::BTreeMap;
use std::fs;

use std::path::Path;

use harness_model::failure::Failure;

use serde::{Deserialize, Serialize};

use super::{Result, invalid};
use crate::repo::commit_id;
use crate::repo::lines;
use crate::{GitError, Repo, Source};

const VERSION: u32 = 1;
const RECORD_BYTES: u64 = 1 << 20;
pub(super) const PACK_BYTES: u64 = 100 << 20;

const RECORD: &str = "changes/changes.json";
const BUNDLE: &str = "changes/commits.bundle";
/// What `apply` reads, from the top of a run directory.
pub const FOR_APPLY: [&str; 2] = [RECORD, BUNDLE];

/// The folder of commits that were blocked for a secret. It is never uploaded.
pub const WITHHELD: &str = "withheld";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Record {
    pub(super) version: u32,
    pub(super) head: String,
    pub(super) branch: Option<String>,
    /// The forge's branches for this target before the agent ran.
    pub(super) before: BTreeMap<String, String>,
    /// The branch other than the base that the commits build on: its names, each with its tip.
    pub(super) built_on: BTreeMap<String, String>,
    /// Why there is no bundle beside this record.
    pub(super) blocked: Option<Failure>,
}

/// Whether the run left commits for the post phase to check.
pub fn present(run_dir: &Path) -> bool {
    run_dir.join(RECORD).symlink_metadata().is_ok()
}

/// Takes in the commits of a flow's earlier step, and gives the last of them.
pub async fn resume(source: &Source, run_dir: &Path) -> Result<Option<String>> {
    if !present(run_dir) {
        return Ok(None);
    }
    let record = Record::read(run_dir)?;
    record.import(&source.store, run_dir).await?;
    Ok(Some(record.head))
}

/// Gives one run directory the commits of another.
pub fn copy_for_apply(from: &Path, to: &Path) -> Result<()> {
    let mut there = FOR_APPLY.iter().filter(|name| from.join(name).exists());
    there.try_for_each(|name| {
        write(&to.join(name), &read_regular(&from.join(name), PACK_BYTES + RECORD_BYTES)?)
    })
}

/// Makes way for a later attempt's commits.
pub(super) fn clear(run_dir: &Path) {
    harness_jail::remove_tree(&run_dir.join("changes"));
}

impl Record {
    pub(super) fn read(run_dir: &Path) -> Result<Self> {
        let bytes = read_regular(&run_dir.join(RECORD), RECORD_BYTES)?;
        let record: Self =
            serde_json::from_slice(&bytes).map_err(|e| invalid(format!("{RECORD}: {e}")))?;
        if record.version != VERSION {
            let version = record.version;
            return Err(invalid(format!(
                "{RECORD} has version {version}; apply it with the release that made it"
            )));
        }
        if let Some(failure) = record.blocked {
            return Err(failure);
        }
        for id in record.before.values().chain(record.built_on.values()).chain([&record.head]) {
            commit_id(id).map_err(invalid)?;
        }
        Ok(record)
    }

    pub(super) fn write(self, run_dir: &Path) -> Result<()> {
        let json =
            serde_json::to_vec_pretty(&Self { version: VERSION, ..self }).map_err(invalid)?;
        write(&run_dir.join(RECORD), &json)
    }

    pub(super) async fn import(&self, store: &Repo, run_dir: &Path) -> Result<()> {
        let mut bundle = read_regular(&run_dir.join(BUNDLE), PACK_BYTES + RECORD_BYTES)?;
        let header = bundle.windows(2).position(|pair| pair == b"\n\n");
        let header = header.ok_or_else(|| invalid(format!("{BUNDLE} is not a git bundle")))?;
        import_pack(store, bundle.split_off(header + 2), &self.head).await
    }
}

/// Checks every object of a pack as git does for a stranger's push, and stores them.
pub(super) async fn import_pack(store: &Repo, pack: Vec<u8>, head: &str) -> Result<()> {
    let index = store.git.run_bounded(&["index-pack", "--stdin", "--strict", "--threads=1"]);
    index.input(pack).bytes().await.map_err(invalid)?;
    let kind = store.run(&["cat-file", "-t", commit_id(head).map_err(invalid)?]).text().await;
    match kind.as_deref() {
        Ok("commit") => Ok(()),
        _ => Err(invalid(format!("the commit {head} is not among the agent's objects"))),
    }
}

/// Writes the commits from `known` to `head` as a bundle and as a patch. Those that hold a secret go
/// to a folder of their own, which is never uploaded.
pub(super) async fn keep(
    store: &Repo,
    run_dir: &Path,
    head: &str,
    known: &[String],
    secret: bool,
) -> Result<()> {
    let folder = run_dir.join(if secret { WITHHELD } else { "changes" });
    let mut revisions: Vec<String> = known.iter().map(|id| format!("^{id}")).collect();
    revisions.push(head.to_owned());
    let pack =
        store.run(&["pack-objects", "--quiet", "--revs", "--stdout"]).input(lines(&revisions));
    let needs: String = known.iter().map(|id| format!("-{id}\n")).collect();
    let mut bundle = format!("# v2 git bundle\n{needs}{head} HEAD\n\n").into_bytes();
    bundle.extend(pack.bytes().await?);
    write(&folder.join("commits.bundle"), &bundle)?;
    let patch =
        store.git.run_bounded(&["format-patch", "--stdout", "--no-signature"]).args(&revisions);
    match patch.bytes().await {
        Ok(patch) => write(&folder.join("change.patch"), &patch),
        // The patch is a convenience, which commits over the limits may have to do without.
        Err(_) => Ok(()),
    }
}

pub(super) fn read_regular(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let name = path.file_name().unwrap_or_default().display();
    harness_runtime::read_regular(path, limit)
        .map_err(|error| invalid(format!("cannot read {name}: {error}")))
}

pub(super) fn write(path: &Path, content: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    Ok(written.map_err(GitError::from)?)
}
