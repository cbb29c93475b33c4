//! What scripts in each of fullsend's roles need.

use harness_forge::Access::{Read, Write};
use harness_forge::Permissions;

/// With no `role`, a script only reads.
pub(super) fn permissions_of(role: Option<&str>) -> Permissions {
    let least = Permissions { code: Read, issues: Write, ..Permissions::default() };
    match role {
        None => Permissions::READ,
        Some("triage" | "scribe") => Permissions { pulls: Read, ..least },
        Some("prioritize") => Permissions { boards: Write, ..least },
        Some("coder" | "fix") => Permissions { checks: Read, code: Write, pulls: Write, ..least },
        Some(_) => Permissions { ci: Read, checks: Read, pulls: Write, ..least },
    }
}
