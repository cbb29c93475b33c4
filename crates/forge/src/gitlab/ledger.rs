//! Where polls keep their ledger: one file, on a branch of its own.
//!
//! A CI variable would need the Maintainer role, and cannot be changed on condition that nobody
//! else has changed it.

use base64::prelude::{BASE64_STANDARD, Engine};
use gitlab::api::projects::repository::files::{CreateFile, File, UpdateFile};
use harness_model::Project;
use serde::Deserialize;

use super::GitLab;
use super::api::malformed;
use crate::common::found;
use crate::{ForgeError, ForgeRead, Result};

const BRANCH: &str = "harness-poll";
const PATH: &str = "harness-poll.json";
const MESSAGE: &str = "chore: record a poll [skip ci]";

impl GitLab {
    pub(super) async fn read_ledger(&self, project: &Project) -> Result<Option<(String, String)>> {
        #[derive(Deserialize)]
        struct Stored {
            content: String,
            last_commit_id: String,
        }

        let call = on_project!(project, File, file_path(PATH), ref_(BRANCH));
        let Some(file) = found(self.api.json::<Stored>(call).await)? else { return Ok(None) };
        let bytes = BASE64_STANDARD.decode(file.content).map_err(malformed)?;
        Ok(Some((String::from_utf8(bytes).map_err(malformed)?, file.last_commit_id)))
    }

    pub(super) async fn write_ledger(
        &self,
        project: &Project,
        text: &str,
        over: Option<&str>,
    ) -> Result<bool> {
        let content = text.as_bytes();
        let call = match over {
            Some(commit) => on_project!(
                project,
                UpdateFile,
                file_path(PATH),
                branch(BRANCH),
                content(content),
                commit_message(MESSAGE),
            )
            .with("last_commit_id", commit),
            None => on_project!(
                project,
                CreateFile,
                file_path(PATH),
                branch(BRANCH),
                content(content),
                commit_message(MESSAGE),
            )
            .with_each("start_branch", self.project(project).await?.default_branch),
        };
        let refusal = match self.api.change(call).await {
            Err(ForgeError::Rejected(why)) => why,
            stored => return stored.map(|()| true),
        };
        match self.read_ledger(project).await? {
            // An attempt whose reply was lost had stored it.
            Some((now, _)) if now == text => Ok(true),
            Some((_, commit)) if Some(&*commit) != over => Ok(false),
            _ => Err(ForgeError::Rejected(format!(
                "{refusal}; polls must be able to commit {PATH} to the branch {BRANCH}"
            ))),
        }
    }
}
