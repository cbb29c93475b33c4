//! What a run is about. None of these types names a server: that comes from trusted settings.

mod forges;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::forges::ForgeKind;
use self::forges::Paths;

/// A repository or a Jira project. Its path is always safe to put in a URL or a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "UncheckedProject")]
pub struct Project {
    forge: ForgeKind,
    path: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UncheckedProject {
    forge: ForgeKind,
    path: String,
}

impl TryFrom<UncheckedProject> for Project {
    type Error = TargetError;

    fn try_from(raw: UncheckedProject) -> Result<Self, TargetError> {
        Self::new(raw.forge, &raw.path)
    }
}

impl Project {
    pub fn new(forge: ForgeKind, path: &str) -> Result<Self, TargetError> {
        let segments = path.split('/').count();
        let plain = path.split('/').all(is_plain_segment);
        let (valid, shape) = match forge.row().paths {
            Paths::OwnerAndName => (plain && segments == 2, "owner/name"),
            Paths::Nested => (plain && segments >= 2, "group/project"),
            Paths::Key => (is_key(path), "a key such as PROJ"),
        };
        if !valid {
            return Err(TargetError::Project { path: path.to_owned(), forge, shape });
        }
        Ok(Self { forge, path: path.to_owned() })
    }

    pub fn forge(&self) -> ForgeKind {
        self.forge
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The first path segment: the owner or top-level group.
    pub fn owner(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// The last path segment.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Equality as forges see it: without regard to letter case.
    pub fn same_as(&self, other: &Self) -> bool {
        self.forge == other.forge && self.path.eq_ignore_ascii_case(&other.path)
    }

    pub fn issue(&self, number: u64) -> Item {
        Item { project: self.clone(), kind: ItemKind::Issue, number }
    }

    pub fn pull(&self, number: u64) -> Item {
        Item { project: self.clone(), kind: ItemKind::Pull, number }
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)
    }
}

fn is_plain_segment(segment: &str) -> bool {
    !matches!(segment, "" | "." | ".." | "-")
        && segment.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

pub(crate) fn is_key(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_uppercase())
        && key.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ItemKind {
    Issue,
    /// A pull request or merge request.
    Pull,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub project: Project,
    pub kind: ItemKind,
    pub number: u64,
}

impl Item {
    /// Such as `pull.12`. It stands in the name of a CI job or artifact, by which retro finds that.
    pub fn tag(&self) -> String {
        format!("{}.{}", if self.kind == ItemKind::Pull { "pull" } else { "issue" }, self.number)
    }

    /// Reads a Jira key such as `PROJ-12`.
    pub fn from_key(key: &str) -> Result<Self, TargetError> {
        let (project, number) = key.rsplit_once('-').unwrap_or((key, ""));
        Ok(Project::new(ForgeKind::Jira, project)?.issue(parse_number(number)?))
    }

    pub fn same_as(&self, other: &Self) -> bool {
        self.project.same_as(&other.project)
            && (self.kind, self.number) == (other.kind, other.number)
    }

    /// How text posted in `project` refers to this item: `#12`, `!12`, `PROJ-12` or a full name.
    pub fn reference_from(&self, project: &Project) -> String {
        let full = self.to_string();
        if !self.project.forge.has_keys() && self.project.same_as(project) {
            return full[self.project.path.len()..].to_owned();
        }
        full
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.kind {
            _ if self.project.forge.has_keys() => '-',
            ItemKind::Pull => self.project.forge.row().pull_sign,
            ItemKind::Issue => '#',
        };
        write!(f, "{}{sign}{}", self.project, self.number)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Item(Item),
    /// A whole project, for scheduled work.
    Project(Project),
}

impl Target {
    pub fn project(&self) -> &Project {
        match self {
            Self::Item(item) => &item.project,
            Self::Project(project) => project,
        }
    }

    pub fn item(&self) -> Option<&Item> {
        match self {
            Self::Item(item) => Some(item),
            Self::Project(_) => None,
        }
    }

    pub fn issue(&self) -> Option<&Item> {
        self.item().filter(|item| item.kind == ItemKind::Issue)
    }

    pub fn pull(&self) -> Option<&Item> {
        self.item().filter(|item| item.kind == ItemKind::Pull)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Item(item) => item.fmt(f),
            Self::Project(project) => project.fmt(f),
        }
    }
}

/// A positive number with no sign or leading zero, so that each item has one spelling.
pub fn parse_number(text: &str) -> Result<u64, TargetError> {
    let canonical = !text.starts_with(['0', '+']);
    text.parse().ok().filter(|_| canonical).ok_or_else(|| TargetError::Number(text.to_owned()))
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error(
        "{0:?} is not a URL, nor an item in a local forge; give one such as https://github.com/owner/name/issues/12"
    )]
    NotUrl(String),
    #[error("the URL holds credentials, a backslash or a `.` or `..` segment; give its plain form")]
    Disguised,
    #[error("{origin} is not a configured server; set {variables} to it")]
    Server { origin: String, variables: String },
    #[error("{path:?} is not a project on {forge}; expected {shape}")]
    Project { path: String, forge: ForgeKind, shape: &'static str },
    #[error("{0:?} is not an issue or pull request number; expected digits with no leading zero")]
    Number(String),
    #[error("the URL is not that of an issue, pull request or project on {0}")]
    Shape(ForgeKind),
}
