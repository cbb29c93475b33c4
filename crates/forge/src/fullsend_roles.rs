//! What scripts in each of fullsend's roles need. It uses only this crate's public names.

use harness_model::{Project, Secret};

use crate::Access::{Read, Write};
use crate::{Permissions, Result, Writers};

/// With no `role`, a script only reads.
fn permissions_of(role: Option<&str>) -> Permissions {
    let least = Permissions { code: Read, issues: Write, ..Permissions::default() };
    match role {
        None => Permissions::READ,
        Some("triage" | "scribe") => Permissions { pulls: Read, ..least },
        Some("prioritize") => Permissions { boards: Write, ..least },
        Some("coder" | "fix") => Permissions { checks: Read, code: Write, pulls: Write, ..least },
        Some(_) => Permissions { ci: Read, checks: Read, pulls: Write, ..least },
    }
}

impl Writers {
    pub async fn script_token(
        &self,
        project: &Project,
        role: Option<&str>,
    ) -> Result<Option<Secret>> {
        self.mint_token(project, permissions_of(role)).await
    }
}
