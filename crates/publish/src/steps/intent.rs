//! What `apply` is about to do, noted so that `undo` knows where to look. An intent proves
//! nothing: the write may never have happened, and the note may be forged.

use harness_model::{Item, Project};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use harness_forge::undo::Setting;

/// Hears of each write before it is sent.
pub(crate) trait Witness: Sync {
    fn intends(&self, intent: Intent);
}

impl Witness for () {
    fn intends(&self, _intent: Intent) {}
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Intent {
    /// Sets something that the item's history records.
    Switch {
        item: Item,
        switch: Switch,
        on: bool,
    },
    /// Sets something that each forge has its own record of.
    Set {
        item: Item,
        setting: Setting,
    },
    /// Posts or updates a comment. The digest tells whether anyone has edited it since.
    Post {
        item: Item,
        digest: String,
    },
    /// Opens an issue or a pull request.
    Open {
        project: Project,
    },
    Push {
        head: String,
    },
    /// Pushes to a branch that does not exist yet.
    Branch {
        project: Project,
        name: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    Label(String),
    Assignee(String),
    Closed,
    Renamed,
}

impl Intent {
    pub(super) fn post(item: &Item, body: &str) -> Self {
        Self::Post { item: item.clone(), digest: digest(body) }
    }
}

/// Leaves out what a forge or its client may add or trim: white space and escapes.
pub(crate) fn digest(body: &str) -> String {
    hex::encode(Sha256::digest(body.replace(|c: char| c.is_whitespace() || c == '\\', "")))
}
