//! Resources named by a hashed URL, and those that lie beside a remote harness file.

use harness_model::Files;
use url::Url;

use super::{Text, Translator, each, items, says, text};
use crate::agent::front_matter;
use crate::layer::normalize;
use crate::remote::{Address, Wanted, digest, secure_url, sha256};
use crate::yaml::{Node, Value};
use crate::{Diagnostic, File, Place, Trust};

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
            let (url, sha256) = self.faults.take(hashed(written.trim(), &written.place))?;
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
                    ("policy", Some(file)) if file.tree.is_none() => self.policy(&file),
                    ("agent", Some(file)) => {
                        let (lenient, problems) = file.as_lenient_prompt();
                        self.layer.add(file.path(), lenient);
                        self.layer.notes.extend(problems);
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
        let (url, sha256) = self.faults.take(hashed(written, at))?;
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
            Kind::Folder => self.faults.take(folder(url).ok_or_else(|| {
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

/// The skill that a running agent asks for, if it lies below one of `prefixes`.
pub fn skill_at(written: &str, prefixes: &[String]) -> Option<Wanted> {
    let trust = Trust::Trusted;
    let (url, sha256) = hashed(written, &File::from_text("", "", trust).start()).ok()?;
    let address = folder(&url).filter(|_| lies_below(url.as_str(), prefixes))?;
    Some(Wanted { name: url.into(), address, sha256: Some(sha256), beside: None, trust })
}

pub(super) fn lies_below(url: &str, prefixes: &[String]) -> bool {
    let decoded = percent_encoding::percent_decode_str(url).decode_utf8_lossy().to_lowercase();
    let disguised = url.contains("%25") || decoded.split(['/', '\\']).any(|part| part == "..");
    let covers = |prefix: &String| {
        decoded.starts_with(&format!("{}/", prefix.to_lowercase().trim_end_matches('/')))
    };
    !disguised && prefixes.iter().any(covers)
}

fn hashed(written: &str, at: &Place) -> Result<(Url, String), Diagnostic> {
    let mut url = secure_url(written, at)?;
    let hash = url.fragment().and_then(|fragment| fragment.strip_prefix("sha256="));
    let is_hash = |hash: &&str| hash.len() == sha256("").len() && hex::decode(hash).is_ok();
    let hash = hash.filter(is_hash).map(str::to_lowercase).ok_or_else(|| {
        at.error("invalid-value", "a remote resource needs its hash")
            .help("end the address with #sha256= and 64 hex digits")
    })?;
    url.set_fragment(None);
    Ok((url, hash))
}

/// Reads `OWNER/REPO/tree/REF/FOLDER`, or the raw form, which has no `tree`.
fn folder(url: &Url) -> Option<Address> {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8().ok()?;
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    let ([owner, name, "tree", revision, folder @ ..]
    | [owner, name, "refs", "heads" | "tags", revision, folder @ ..]
    | [owner, name, revision, folder @ ..]) = &parts[..]
    else {
        return None;
    };
    let server = match url.host_str() {
        Some("raw.githubusercontent.com") => "https://github.com".to_owned(),
        _ => url.origin().ascii_serialization(),
    };
    Some(Address::Folder {
        repository: format!("{server}/{owner}/{name}.git"),
        revision: (*revision).to_owned(),
        path: normalize(&folder.join("/"))?,
    })
}
