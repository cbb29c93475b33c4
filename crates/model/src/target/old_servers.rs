//! Replaced by `harness_forge::Servers`. Delete this file once nothing imports it.

use url::Url;

use super::{ForgeKind, Item, ItemKind, Project, Target, TargetError, parse_number};

impl Target {
    /// Reads the part of a web address that follows the server's own.
    fn from_web_path(forge: ForgeKind, segments: &[&str]) -> Result<Self, TargetError> {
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

/// The web addresses of the configured forges.
#[derive(Debug, Clone)]
pub struct Servers(Vec<(ForgeKind, Url)>);

/// How the local forge's items are addressed, as in `local:acme/widgets/-/issues/3`.
const LOCAL_SCHEME: &str = "local:";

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
        let mut refusal = TargetError::Server {
            origin: url.origin().ascii_serialization(),
            variables: "its variable".into(),
        };
        for (forge, server) in self.0.iter().filter(|(_, server)| server.origin() == url.origin()) {
            let Some(rest) = path.strip_prefix(segments(server.path()).as_slice()) else {
                continue;
            };
            match Target::from_web_path(*forge, rest) {
                Ok(target) => return Ok(target),
                Err(error) if matches!(refusal, TargetError::Server { .. }) => refusal = error,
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
