//! Resources named by a hashed URL, and those that lie beside a remote harness file.

use harness_config::remote::{Address, Wanted, digest, folder_address, hashed_url, lies_below};
use harness_config::rules::front_matter;
use harness_config::rules::normalize;
use harness_config::yaml::{Node, Value};
use harness_config::{Diagnostic, File, Place};
use harness_model::Files;
use url::Url;

use super::{Text, Translator, each, items, says, text};

const SEEDED: &str = ".fullsend-cache/resources/sha256";
const MAX_DEPENDENCY_DEPTH: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Folder,
}

/// The keys that name a resource, and whether a URL may.
const RESOURCES: [(&str, Kind, bool); 12] = [
    ("agent", Kind::File, true),
    ("policy", Kind::File, true),
    ("providers", Kind::File, true),
    ("openshell.profiles", Kind::File, true),
    ("skills", Kind::Folder, true),
    ("plugins", Kind::Folder, true),
    ("pre_script", Kind::File, false),
    ("post_script", Kind::File, false),
    ("validation_loop.script", Kind::File, false),
    ("validation_loop.schema", Kind::File, false),
    ("host_files.src", Kind::File, false),
    ("agent_input", Kind::Folder, false),
];

/// Where the relative paths of a remote harness file start.
#[derive(Clone)]
pub(super) struct Root {
    url: Url,
    /// Of that file.
    sha256: String,
}

impl Root {
    /// Where its files appear in the layer.
    fn folder(&self) -> String {
        format!("remote/{}", &self.sha256[..12])
    }
}

impl Translator<'_> {
    /// The harness file that `written` names, from a file in `folder`.
    pub(super) fn harness_at(
        &mut self,
        written: &Text,
        root: Option<&Root>,
        folder: &str,
    ) -> Option<(File, Option<Root>)> {
        if written.contains("://") {
            let (url, sha256) = self.faults.take(hashed_url(written.trim(), &written.place))?;
            let root = Root { url: url.join("..").ok()?, sha256: sha256.clone() };
            let path = format!("{}/{}", root.folder(), url.path().strip_prefix(root.url.path())?);
            self.mount(&url, Kind::File, Some(sha256), None, &path, &written.place)?;
            return Some((self.layer.file(&path)?, Some(root)));
        }
        let joined = format!("./{folder}/{}", written.trim());
        let path = normalize(&joined).filter(|_| !written.starts_with('/'));
        let file = match root {
            None => path.and_then(|path| self.source.file(&path)),
            Some(root) => {
                let inside = path.as_ref().and_then(|p| p.strip_prefix(&(root.folder() + "/")));
                let path = self.beside(root, inside.unwrap_or(".."), Kind::File, &written.place)?;
                self.layer.file(&path)
            }
        };
        let missing = || {
            let problem =
                written.error("missing-file", format!("there is no file `{}`", written.value));
            problem.help("paths start at the configuration folder, and may not leave it")
        };
        Some((self.faults.take(file.ok_or_else(missing))?, root.cloned()))
    }

    /// Brings each remote resource into the layer, and points its key there.
    pub(super) fn fetch_resources(
        &mut self,
        node: &mut Node,
        root: Option<&Root>,
        allowed: &[String],
    ) {
        let mut skills = Vec::new();
        for (key, kind, may_be_url) in RESOURCES {
            for value in each(node, key) {
                // A host file there may be one that the pre-script makes.
                let top = if key == "host_files.src" { "" } else { "${FULLSEND_DIR}/" };
                let written = says(value).trim_start_matches(top).to_owned();
                let is_name = key == "providers" && !written.contains(['/', '.']);
                let is_relative = !is_name && !written.starts_with(['/', '$']);
                let at = &value.place;
                let path = match root {
                    _ if written.is_empty() => None,
                    _ if written.contains("://") && may_be_url => {
                        let path = self.by_url(&written, kind, at, allowed);
                        skills.extend(path.clone().filter(|_| key == "skills").zip(Some(written)));
                        path
                    }
                    _ if written.contains("://") => {
                        let problem = at.error("invalid-value", format!("`{key}` cannot be a URL"));
                        self.faults.push(problem.help("copy the file into this folder"));
                        None
                    }
                    Some(root) if is_relative => self.beside(root, &written, kind, at),
                    _ => Some(written),
                };
                let Some(path) = path else { continue };
                match (key, normalize(&path).and_then(|path| self.layer.file(&path))) {
                    ("policy", Some(file)) if !file.is_converted() => self.policy(&file),
                    ("agent", Some(file)) => {
                        let (lenient, problems) = file.as_lenient_prompt();
                        self.layer.add(file.path(), lenient);
                        problems.into_iter().for_each(|note| self.layer.note(note));
                    }
                    _ => {}
                }
                *value = text(at, &path);
            }
        }
        let needed = self.dependencies(skills, allowed);
        if let Value::Map(entries) = &mut node.value
            && let Some((_, listed)) = entries.iter_mut().find(|(key, _)| key.value == "skills")
            && let Value::List(listed) = &mut listed.value
        {
            // A skill that the file lists itself wins over a namesake that another needs.
            listed.splice(..0, needed);
        }
    }

    /// The skills that these need, at any depth. Each is given by its path and its address.
    fn dependencies(&mut self, mut level: Vec<(String, String)>, allowed: &[String]) -> Vec<Node> {
        let mut needed: Vec<Node> = Vec::new();
        for depth in 0..=MAX_DEPENDENCY_DEPTH {
            for (path, address) in std::mem::take(&mut level) {
                let page = self.layer.file(&format!("{path}/SKILL.md"));
                let Some(mut front) = page.as_ref().and_then(front_matter) else { continue };
                self.set_aside(&mut front, &[("policy", "name it as the harness file's `policy`")]);
                for entry in items(front.remove("dependencies")) {
                    if depth == MAX_DEPENDENCY_DEPTH {
                        let message = format!("more than {depth} levels of `dependencies`");
                        let help = "list some of these skills in the harness file";
                        self.faults.push(entry.error("too-deep", message).help(help));
                        continue;
                    }
                    let joined = Url::parse(&address).and_then(|own| own.join(says(&entry)));
                    let address = joined.map(String::from).unwrap_or_default();
                    if let Some(path) = self.by_url(&address, Kind::Folder, &entry.place, allowed)
                        && needed.iter().all(|known| says(known) != path)
                    {
                        needed.push(text(&entry.place, &path));
                        level.push((path, address));
                    }
                }
            }
        }
        needed
    }

    /// `allowed` holds the harness file's own prefixes, if it has any.
    fn by_url(
        &mut self,
        written: &str,
        kind: Kind,
        at: &Place,
        allowed: &[String],
    ) -> Option<String> {
        let (url, sha256) = self.faults.take(hashed_url(written, at))?;
        if !allowed.is_empty() && !lies_below(url.as_str(), allowed) {
            let problem = at.error("not-allowed", format!("the harness file does not allow {url}"));
            self.faults.push(problem.help("add its prefix to `allowed_remote_resources` there"));
            return None;
        }
        let name = url.path().trim_end_matches('/').rsplit('/').next()?;
        let path = format!("remote/{}/{name}", &sha256[..12]);
        self.mount(&url, kind, Some(sha256), None, &path, at).map(|()| path)
    }

    fn beside(&mut self, root: &Root, written: &str, kind: Kind, at: &Place) -> Option<String> {
        let outside = || at.error("invalid-path", "this path leaves the remote folder");
        let relative = self.faults.take(normalize(written).ok_or_else(outside))?;
        let url = root.url.join(&format!("./{relative}")).ok()?;
        let path = format!("{}/{relative}", root.folder());
        self.mount(&url, kind, None, Some(root.sha256.clone()), &path, at).map(|()| path)
    }

    fn mount(
        &mut self,
        url: &Url,
        kind: Kind,
        sha256: Option<String>,
        beside: Option<String>,
        path: &str,
        at: &Place,
    ) -> Option<()> {
        self.faults.take(self.settings.permit(url.as_str(), at))?;
        let address = match kind {
            Kind::File => Address::File(url.to_string()),
            Kind::Folder => self.faults.take(folder_address(url).ok_or_else(|| {
                at.error("invalid-value", "this address names no folder of a repository")
                    .help("write https://github.com/OWNER/REPO/tree/REF/FOLDER")
            }))?,
        };
        let trust = at.file.trust();
        let mut wanted = Wanted { name: url.to_string(), address, sha256, beside, trust };
        self.remotes.pin(&mut wanted);
        let is_commit =
            |part: &str| part.len() == 40 && part.bytes().all(|b| b.is_ascii_hexdigit());
        if wanted.sha256.is_none() && !url.path().split('/').any(is_commit) {
            let remedy = "run `harness lock`, or name a commit in the harness file's address";
            self.differs(at, "no hash covers this file, and its branch may move", remedy);
        }
        let seeded = wanted.sha256.as_ref().and_then(|sha256| self.seeded(sha256));
        let found = seeded.map_or_else(|| self.remotes.get(wanted, at), Ok);
        let softened = |problem: Diagnostic| match problem.code() {
            "not-cached" => problem.into_warning(),
            _ => problem,
        };
        for (name, content) in self.faults.take(found.map_err(softened))? {
            let below = if name.is_empty() { name } else { format!("/{name}") };
            let path = format!("{path}{below}");
            self.layer.add(&path, File::new(&path, format!("{url}{below}"), trust, Ok(content)));
        }
        Some(())
    }

    /// From fullsend's own cache, which is believed only as far as the hash bears it out.
    fn seeded(&self, sha256: &str) -> Option<Files> {
        let entry = normalize(&format!("{SEEDED}/{sha256}"))?;
        let content = self.source.file(&format!("{entry}/content"));
        let files = content.into_iter().chain(self.source.files_in(&format!("{entry}/tree")));
        let named = |file: File| {
            let name = file.path().strip_prefix(&format!("{entry}/tree/")).unwrap_or_default();
            Some((name.to_owned(), file.bytes().ok()?.clone()))
        };
        files.map(named).collect::<Option<Files>>().filter(|files| digest(files) == sha256)
    }
}
