//! What CI jobs have uploaded, and GitHub's routes to it.

use std::io::{Cursor, Write};

use jiff::Timestamp;
use serde_json::json;

use super::RepoHandle;
use super::rest::{Answer, Call, error, not_found, paged};
use super::state::{State, next_id};
use crate::server::{Reply, Request};

/// Stands for the service that archives are served from, which must never see a token.
pub(crate) const STORAGE: &str = "/artifacts/";

/// The one artifact of the one job of a workflow run or pipeline. All four have its id.
#[derive(Debug, Clone)]
pub struct Artifact {
    pub id: u64,
    /// On GitLab, the job's.
    pub name: String,
    /// On GitLab, the child pipeline's.
    pub pipeline: String,
    pub zip: Vec<u8>,
    pub size: usize,
    /// A stranger's pull request made it.
    pub from_fork: bool,
    pub expired: bool,
    pub(crate) at: Timestamp,
}

impl Artifact {
    pub(crate) fn location(&self, base: &str) -> Reply {
        Reply::new(302, "").header("location", format!("{base}{STORAGE}{}?signature=1", self.id))
    }
}

impl RepoHandle {
    /// Gives the job's id.
    pub fn upload(
        &self,
        name: &str,
        files: &[(String, Vec<u8>)],
        change: impl FnOnce(&mut Artifact),
    ) -> u64 {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (path, content) in files {
            archive
                .start_file(
                    path,
                    zip::write::SimpleFileOptions::default().compression_level(Some(1)),
                )
                .unwrap();
            archive.write_all(content).unwrap();
        }
        let zip = archive.finish().unwrap().into_inner();
        let (id, name, pipeline, size) = (next_id(), name.into(), "harness runs".into(), zip.len());
        self.at_now(|repo, at| {
            let artifact =
                Artifact { id, name, pipeline, zip, size, from_fork: false, expired: false, at };
            change(repo.artifacts.push_mut(artifact));
        });
        id
    }
}

pub(super) fn serve(call: &Call, route: &[&str]) -> Answer {
    call.reads("actions")?;
    let (base, all) = (&call.base, &call.repo().artifacts);
    let one = |id: &str| all.iter().find(|it| it.id.to_string() == id).ok_or_else(not_found);
    match route {
        ["artifacts"] => {
            let show = |it: &Artifact| {
                let run = json!({"id": it.id, "repository_id": 1, "head_repository_id": 1 + u8::from(it.from_fork)});
                json!({
                    "id": it.id, "node_id": "A", "name": it.name, "size_in_bytes": it.size, "url": base,
                    "archive_download_url": base, "expired": it.expired, "workflow_run": run,
                    "created_at": it.at, "updated_at": it.at, "expires_at": null,
                })
            };
            let wrap = |shown, total| json!({"total_count": total, "artifacts": shown});
            paged(base, call.request, all.iter().rev(), show, wrap)
        }
        ["artifacts", id, "zip"] if one(id)?.expired => Err(error(410, "Artifact has expired")),
        ["artifacts", id, "zip"] => Ok(one(id)?.location(base)),
        ["runs", id, "jobs"] => {
            let show = |it: &Artifact| {
                json!({
                    "id": it.id, "node_id": "J", "run_id": it.id, "name": "run", "workflow_name": "harness",
                    "run_url": base, "url": base, "html_url": base, "check_run_url": base,
                    "head_sha": "0".repeat(40), "head_branch": "main", "status": "completed",
                    "conclusion": "success", "created_at": it.at, "started_at": it.at, "completed_at": it.at,
                    "labels": [], "runner_id": null, "runner_name": null, "runner_group_id": null,
                    "runner_group_name": null,
                })
            };
            let wrap = |shown, total| json!({"total_count": total, "jobs": shown});
            paged(base, call.request, [one(id)?], show, wrap)
        }
        _ => Err(not_found()),
    }
}

pub(crate) fn stored(state: &State, request: &Request) -> Answer {
    if request.header("authorization").is_some() {
        return Err(error(400, "A credential was sent to the storage service"));
    }
    let mut all = state.repos.values().flat_map(|repo| &repo.artifacts);
    let wanted = all.find(|it| request.path == format!("{STORAGE}{}", it.id));
    Ok(Reply::new(200, wanted.ok_or_else(not_found)?.zip.clone()))
}
