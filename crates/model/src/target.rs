//! What a run is about. None of these types names a server: that comes from trusted settings.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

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
pub enum ForgeKind {
    GitHub,
    GitLab,
    Jira,
    Local,
}

impl fmt::Display for ForgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
            Self::Jira => "Jira",
            Self::Local => "the local forge",
        })
    }
}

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
        let (valid, shape) = match forge {
            ForgeKind::GitHub => (plain && segments == 2, "owner/name"),
            ForgeKind::GitLab | ForgeKind::Local => (plain && segments >= 2, "group/project"),
            ForgeKind::Jira => (is_jira_key(path), "a key such as PROJ"),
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

fn is_jira_key(key: &str) -> bool {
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
        if self.project.forge != ForgeKind::Jira && self.project.same_as(project) {
            return full[self.project.path.len()..].to_owned();
        }
        full
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match (self.project.forge, self.kind) {
            (ForgeKind::Jira, _) => '-',
            (ForgeKind::GitLab, ItemKind::Pull) => '!',
            _ => '#',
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

    /// Reads the part of a web address that follows the server's own.
    pub fn from_web_path(forge: ForgeKind, segments: &[&str]) -> Result<Self, TargetError> {
        let project = |path: &[&str]| {
            let path = path.join("/");
            Project::new(forge, path.trim_end_matches(".git"))
        };
        let (path, rest) = match forge {
            ForgeKind::GitHub => segments.split_at(segments.len().min(2)),
            ForgeKind::Jira => (&[][..], segments),
            ForgeKind::GitLab | ForgeKind::Local => match segments.iter().position(|s| *s == "-") {
                Some(dash) => (&segments[..dash], &segments[dash + 1..]),
                None => (segments, &[][..]),
            },
        };
        let item = match (forge, rest) {
            (ForgeKind::Jira, ["browse", key]) if key.contains('-') => Item::from_key(key)?,
            (ForgeKind::Jira, ["browse" | "projects", key]) => {
                return project(&[key]).map(Self::Project);
            }
            (ForgeKind::Jira, _) => return Err(TargetError::Shape(forge)),
            (_, []) => return project(path).map(Self::Project),
            (_, ["issues", number, ..]) | (ForgeKind::GitLab, ["work_items", number, ..]) => {
                project(path)?.issue(parse_number(number)?)
            }
            (ForgeKind::GitHub, ["pull", number, ..])
            | (ForgeKind::GitLab, ["merge_requests", number, ..])
            | (ForgeKind::Local, ["pulls", number, ..]) => {
                project(path)?.pull(parse_number(number)?)
            }
            _ => return Err(TargetError::Shape(forge)),
        };
        Ok(Self::Item(item))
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

/// The web addresses of the configured forges.
#[derive(Debug, Clone)]
pub struct Servers(Vec<(ForgeKind, Url)>);

/// How the local forge's items are addressed, as in `local:acme/widgets/-/issues/3`.
pub const LOCAL_SCHEME: &str = "local:";

impl Servers {
    pub fn new(mut servers: Vec<(ForgeKind, Url)>) -> Self {
        // Two forges may share a host, one of them under a path prefix.
        servers.sort_by_key(|(_, url)| std::cmp::Reverse(url.path().len()));
        Self(servers)
    }

    pub fn url(&self, forge: ForgeKind) -> Option<&Url> {
        self.0.iter().find(|(kind, _)| *kind == forge).map(|(_, url)| url)
    }

    /// The target that a web address names, if it is on a configured server.
    pub fn parse(&self, address: &str) -> Result<Target, TargetError> {
        let address = address.trim();
        if let Some(path) = address.strip_prefix(LOCAL_SCHEME) {
            return Target::from_web_path(ForgeKind::Local, &segments(path));
        }
        let not_url = || TargetError::NotUrl(address.to_owned());
        let url = Url::parse(address).ok().filter(Url::has_host).ok_or_else(not_url)?;
        // The URL parser resolves these silently, and a target must be what it appears to be.
        let typed = address.split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
        let disguised = typed.replace("%2e", ".").split('/').any(|s| matches!(s, "." | ".."));
        if disguised
            || typed.contains('\\')
            || !url.username().is_empty()
            || url.password().is_some()
        {
            return Err(TargetError::Disguised);
        }
        let path = segments(url.path());
        let mut refusal = TargetError::Server(url.origin().ascii_serialization());
        for (forge, server) in self.0.iter().filter(|(_, server)| server.origin() == url.origin()) {
            let Some(rest) = path.strip_prefix(segments(server.path()).as_slice()) else {
                continue;
            };
            match Target::from_web_path(*forge, rest) {
                Ok(target) => return Ok(target),
                Err(error) if matches!(refusal, TargetError::Server(_)) => refusal = error,
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    pub fn item_url(&self, item: &Item) -> String {
        let Item { project, kind, number } = item;
        let page = match (project.forge, kind) {
            (ForgeKind::Jira, _) => return format!("{}-{number}", self.project_url(project)),
            (ForgeKind::GitHub, ItemKind::Issue) => "issues",
            (ForgeKind::GitHub, ItemKind::Pull) => "pull",
            (ForgeKind::GitLab | ForgeKind::Local, ItemKind::Issue) => "-/issues",
            (ForgeKind::GitLab, ItemKind::Pull) => "-/merge_requests",
            (ForgeKind::Local, ItemKind::Pull) => "-/pulls",
        };
        format!("{}/{page}/{number}", self.project_url(project))
    }

    pub fn project_url(&self, project: &Project) -> String {
        let server = self.url(project.forge).map_or("", |url| url.as_str().trim_end_matches('/'));
        match project.forge {
            ForgeKind::Local => format!("{LOCAL_SCHEME}{project}"),
            ForgeKind::Jira => format!("{server}/browse/{project}"),
            ForgeKind::GitHub | ForgeKind::GitLab => format!("{server}/{project}"),
        }
    }

    pub fn target_url(&self, target: &Target) -> String {
        match target {
            Target::Item(item) => self.item_url(item),
            Target::Project(project) => self.project_url(project),
        }
    }
}

fn segments(path: &str) -> Vec<&str> {
    match path.trim_matches('/') {
        "" => Vec::new(),
        path => path.split('/').collect(),
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error(
        "{0:?} is not a URL, nor an item in a local forge; give one such as https://github.com/owner/name/issues/12"
    )]
    NotUrl(String),
    #[error("the URL holds credentials, a backslash or a `.` or `..` segment; give its plain form")]
    Disguised,
    #[error(
        "{0} is not a configured server; set GITHUB_SERVER_URL, CI_SERVER_URL (GitLab) or \
         JIRA_BASE_URL to it"
    )]
    Server(String),
    #[error("{path:?} is not a project on {forge}; expected {shape}")]
    Project { path: String, forge: ForgeKind, shape: &'static str },
    #[error("{0:?} is not an issue or pull request number; expected digits with no leading zero")]
    Number(String),
    #[error("the URL is not that of an issue, pull request or project on {0}")]
    Shape(ForgeKind),
}

#[cfg(test)]
mod tests {
    use super::*;

    fn servers() -> Servers {
        let url = |text: &str| text.parse().unwrap();
        Servers::new(vec![
            (ForgeKind::GitHub, url("https://github.com")),
            (ForgeKind::GitLab, url("https://example.com/git/")),
            (ForgeKind::Jira, url("https://example.com")),
        ])
    }

    #[test]
    fn reads_addresses_as_people_paste_them() {
        for (address, name) in [
            ("https://github.com/a/b/issues/12", "a/b#12"),
            (" https://GitHub.com/a/b/pull/3/files?w=1#diff\r\n", "a/b#3"),
            ("https://github.com/a/b.git", "a/b"),
            ("https://example.com/git/a/b/c/-/merge_requests/4/", "a/b/c!4"),
            ("https://example.com/git/a/b/-/work_items/5", "a/b#5"),
            ("https://example.com/browse/PROJ-6", "PROJ-6"),
            ("local:a/b/-/pulls/7", "a/b#7"),
        ] {
            let target = servers().parse(address).unwrap();
            assert_eq!(target.to_string(), name);
            assert_eq!(servers().parse(&servers().target_url(&target)), Ok(target));
        }
    }

    #[test]
    fn refuses_addresses_that_could_name_something_else() {
        for address in [
            "https://github.com/a/b/issues/0",
            "https://github.com/a/b/issues/007",
            "https://github.com/a/b/issues/+7",
            "https://github.com/a/b/c/issues/1",
            "https://github.com/a/x/../b/issues/1",
            "https://github.com/a/x/%2E%2e/b/issues/1",
            "https://github.com/a%20b/c/issues/1",
            "https://github.com.example.org/a/b/issues/1",
            "https://user@github.com/a/b/issues/1",
            "http://github.com/a/b/issues/1",
            "https://example.com/browse/proj-6",
            "local:../b/-/issues/1",
            "12",
        ] {
            assert!(servers().parse(address).is_err(), "{address}");
        }
    }
}
