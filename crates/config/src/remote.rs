//! Configuration that lives elsewhere: what is wanted, its pins, and the shared base.
//!
//! Nothing here fetches. A [`Config`] lists what it wants, and is made again from the answers.

use std::collections::BTreeMap;
use std::fmt::Write;

use harness_model::Files;
use harness_model::network::is_loopback_name;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use crate::foreign::{fullsend, llmaw};
use crate::layer::normalize;
use crate::yaml::{self, Located, Node};
use crate::{Config, Diagnostic, Diagnostics, Layer, Place, Trust};

pub const LOCK_FILE: &str = "harness.lock";
const MAX_RESOURCES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// Its content is the one entry of a [`Files`], with an empty name.
    File(String),
    Folder {
        repository: String,
        revision: String,
        path: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wanted {
    /// As a lock file knows it.
    pub name: String,
    pub address: Address,
    pub sha256: Option<String>,
    /// The digest of the file that led to it, if it may be taken with no pin of its own.
    pub beside: Option<String>,
    pub trust: Trust,
}

#[derive(Debug, Clone)]
pub enum Answer {
    Found(Files),
    NotCached,
    Failed(String),
}

#[derive(Debug, Clone, Deserialize)]
pub struct Pin {
    pub commit: Option<String>,
    pub sha256: String,
}

#[derive(Deserialize)]
struct LockFile {
    version: Located<String>,
    #[serde(default)]
    resources: BTreeMap<String, Pin>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Remotes {
    asked: Vec<(Wanted, Option<Answer>)>,
    pub(crate) pins: BTreeMap<String, Pin>,
    /// For `harness lock`, which takes everything as it is now.
    ignores_pins: bool,
}

/// `base` in config.yaml.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub(crate) struct SharedBase {
    git: Located<String>,
    #[serde(rename = "ref")]
    revision: Option<Located<String>>,
    path: Option<Located<String>>,
}

impl Remotes {
    /// Fills in what a lock file says of something that has no hash of its own.
    pub(crate) fn pin(&self, wanted: &mut Wanted) {
        let pin = self.pins.get(&wanted.name);
        let Some(pin) = pin.filter(|_| wanted.sha256.is_none() && !self.ignores_pins) else {
            return;
        };
        wanted.sha256 = Some(pin.sha256.to_lowercase());
        if let (Address::Folder { revision, .. }, Some(commit)) = (&mut wanted.address, &pin.commit)
        {
            revision.clone_from(commit);
        }
    }

    pub(crate) fn get(&mut self, wanted: Wanted, at: &Place) -> Result<Files, Diagnostic> {
        let name = wanted.name.clone();
        let answer = match self.asked.iter().find(|(asked, _)| *asked == wanted) {
            Some((_, answer)) => answer.clone(),
            None if self.asked.len() == MAX_RESOURCES => {
                Some(Answer::Failed(format!("the limit is {MAX_RESOURCES} remote resources")))
            }
            None => self.asked.push_mut((wanted, None)).1.clone(),
        };
        match answer {
            Some(Answer::Found(files)) => Ok(files),
            Some(Answer::Failed(why)) => {
                Err(at.error("remote", format!("cannot use {name}: {why}")))
            }
            _ => Err(at
                .error("not-cached", format!("{name} is not in the cache"))
                .help("run `harness validate` once without `--offline`")),
        }
    }

    fn read_lock(&mut self, layer: &Layer) -> Result<(), Diagnostics> {
        let Some(file) = layer.file(LOCK_FILE).filter(|_| !self.ignores_pins) else {
            return Ok(());
        };
        let lock: LockFile = yaml::parse(&file)?;
        yaml::check_version(Some(&lock.version))?;
        self.pins.extend(lock.resources);
        Ok(())
    }

    /// It is trusted as far as the file that names it.
    pub(crate) fn shared_base(&mut self, named: &Node) -> Result<Layer, Diagnostics> {
        let SharedBase { git, revision, path } = named.to()?;
        let repository = git.trim().to_owned();
        if !repository.starts_with("file:///") {
            secure_url(&repository, &git.place)?;
        }
        let inside = |path: Located<String>| {
            normalize(&path).ok_or_else(|| {
                path.error("invalid-path", "this is no folder of that repository")
                    .help("leave `path` out for its top")
            })
        };
        let path = path.map(inside).transpose()?.unwrap_or_default();
        let revision = revision.map_or("HEAD".to_owned(), |revision| revision.trim().to_owned());
        let name = format!("{repository}@{revision}:{path}");
        let label = format!("(base)/{path}");
        let (address, trust) =
            (Address::Folder { repository, revision, path }, git.place.file.trust());
        let mut wanted = Wanted { name, address, sha256: None, beside: None, trust };
        self.pin(&mut wanted);
        if wanted.sha256.is_none() && !self.ignores_pins {
            let problem = git.error("not-locked", format!("{LOCK_FILE} does not pin this base"));
            return Err(problem.help("run `harness lock`, and commit the file").into());
        }
        let layer = Layer::from_files(label, self.get(wanted, &git.place)?, trust);
        match named_base(&layer) {
            Some(inner) => Err(inner
                .error("too-deep", "a shared base cannot have a base of its own")
                .help("fold the two together")
                .into()),
            None => Ok(layer),
        }
    }
}

fn named_base(layer: &Layer) -> Option<Node> {
    let file = layer.file("config.yaml").or_else(|| layer.file("config.yml"))?;
    Node::parse(&file).ok()?.remove("base")
}

impl Config {
    /// `given` over their shared base and the stock files, as far as `remotes` has answers.
    pub(crate) fn linked(given: Vec<Layer>, mut remotes: Remotes) -> Self {
        let mut faults = Diagnostics::default();
        given.iter().for_each(|layer| _ = faults.take(remotes.read_lock(layer)));
        let named = given.iter().rev().find_map(named_base);
        let base = named.and_then(|named| faults.take(remotes.shared_base(&named)));
        let own = base.into_iter().chain(given.clone());
        let own = own.map(|layer| {
            let layer = llmaw::borrow(layer, &mut remotes, &mut faults);
            fullsend::translate(layer, &mut remotes)
        });
        let layers = std::iter::once(Layer::stock()).chain(own).collect();
        Self {
            layers,
            given,
            remotes,
            faults,
            consulted: Default::default(),
            policies: Default::default(),
        }
    }

    /// What has been asked for and has no answer yet. An answer may lead to more.
    pub fn wanted(&self) -> Vec<Wanted> {
        let open = self.remotes.asked.iter().filter(|(_, answer)| answer.is_none());
        open.map(|(wanted, _)| wanted.clone()).collect()
    }

    /// `answers` are in the order of [`Self::wanted`].
    pub fn answered(mut self, answers: impl IntoIterator<Item = Answer>) -> Self {
        let open = self.remotes.asked.iter_mut().filter(|(_, answer)| answer.is_none());
        open.zip(answers).for_each(|((_, slot), answer)| *slot = Some(answer));
        Self::linked(self.given, self.remotes)
    }

    /// The same configuration as if it had no lock file.
    pub fn unpinned(self) -> Self {
        Self::linked(self.given, Remotes { ignores_pins: true, ..Remotes::default() })
    }

    /// Where its lock file belongs, if it was read from a folder.
    pub fn lock_path(&self) -> Option<std::path::PathBuf> {
        Some(self.given.iter().rev().find_map(Layer::folder)?.join(LOCK_FILE))
    }
}

pub fn lock_file(pins: &BTreeMap<String, Pin>) -> String {
    let mut text = "# Written by `harness lock`.\nversion: 1\nresources:\n".to_owned();
    for (name, Pin { commit, sha256 }) in pins {
        let commit = commit.iter().map(|id| format!("    commit: \"{id}\"\n")).collect::<String>();
        let name = serde_json::Value::from(name.as_str());
        let _ = write!(text, "  {name}:\n{commit}    sha256: \"{sha256}\"\n");
    }
    text
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Of a folder: the hash of one sorted line `path:hash` for each file.
pub fn digest(files: &Files) -> String {
    if let Some(content) = files.get("") {
        return sha256(content);
    }
    let line = |(path, content)| format!("{path}:{}", sha256(content));
    let mut lines: Vec<String> = files.iter().map(line).collect();
    lines.sort();
    sha256(lines.join("\n") + "\n")
}

pub(crate) fn secure_url(text: &str, at: &Place) -> Result<Url, Diagnostic> {
    let url = Url::parse(text.trim()).ok().filter(|url| {
        let loopback = url.host_str().is_some_and(is_loopback_name);
        (url.scheme() == "https" || (url.scheme() == "http" && loopback))
            && url.username().is_empty()
            && url.password().is_none()
    });
    url.ok_or_else(|| {
        at.error("invalid-value", "this is no HTTPS address")
            .help("write https://HOST/PATH, with no credential in it")
    })
}
