//! Layers of configuration over the embedded stock files. A later layer wins.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use harness_model::Files;
use harness_model::marker::Namespace;
use harness_model::policy::Policy;

use crate::file::read_limited;
use crate::remote::Remotes;
use crate::yaml::Located;
use crate::{Diagnostic, Diagnostics, File, Trust};

static STOCK: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/stock.rs"));

/// The most files that are listed under one folder.
const MAX_FILES: usize = 2000;

#[derive(Debug, Clone)]
pub struct Layer {
    label: String,
    trust: Trust,
    store: Store,
    /// What a converter put in place of the store's files, or beside them.
    added: BTreeMap<String, File>,
    /// What `validate` says of the conversion.
    pub(crate) notes: Diagnostics,
    /// Files of the store that a converter took away.
    hidden: BTreeSet<String>,
    /// What keeps one agent from loading, by its name, and what keeps them all.
    pub(crate) faults: BTreeMap<String, Diagnostics>,
    pub(crate) general_faults: Diagnostics,
    /// The agents among those whose harness file could not be read at all.
    pub(crate) unread: Vec<String>,
    pub(crate) namespace: Namespace,
    /// The folder in which another product keeps its files, and those files as they were.
    pub(crate) theirs: Option<(&'static str, Arc<Layer>)>,
}

#[derive(Debug, Clone)]
enum Store {
    Stock,
    Memory(Arc<Files>),
    /// A canonical path, read on demand.
    Folder(PathBuf),
}

impl Layer {
    /// A folder that the user named, and so trusts.
    pub fn from_dir(path: impl AsRef<Path>) -> Result<Self, Diagnostics> {
        let path = path.as_ref();
        let label = path.display().to_string();
        let root = fs::read_dir(path).and_then(|_| path.canonicalize()).map_err(|error| {
            Diagnostic::error("unreadable", format!("cannot read the folder {label}: {error}"))
                .help("name a configuration folder, such as .harness")
        })?;
        Ok(Self::new(label, Trust::Trusted, Store::Folder(root)))
    }

    /// `label` is the folder's name in diagnostics, such as `.harness`.
    pub fn from_files(label: impl Into<String>, files: Files, trust: Trust) -> Self {
        Self::new(label.into(), trust, Store::Memory(Arc::new(files)))
    }

    fn new(label: String, trust: Trust, store: Store) -> Self {
        let (added, notes, hidden, faults, general_faults, unread, namespace) = Default::default();
        Self {
            label,
            trust,
            store,
            added,
            notes,
            hidden,
            faults,
            general_faults,
            unread,
            namespace,
            theirs: None,
        }
    }

    pub(crate) fn stock() -> Self {
        Self::new("(stock)".into(), Trust::Trusted, Store::Stock)
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        if let Store::Folder(root) = &self.store { Some(root) } else { None }
    }

    pub(crate) fn hide(&mut self, path: &str) {
        self.hidden.insert(path.to_owned());
    }

    /// A folder of this layer as a layer of its own, if there is one.
    pub(crate) fn below(&self, dir: &str) -> Option<Self> {
        let store = match &self.store {
            Store::Stock => return None,
            Store::Folder(root) => {
                Store::Folder(root.join(dir).canonicalize().ok().filter(|real| real.is_dir())?)
            }
            Store::Memory(files) => {
                let inside = files.iter().filter_map(|(path, content)| {
                    Some((path.strip_prefix(dir)?.strip_prefix('/')?.to_owned(), content.clone()))
                });
                Store::Memory(Some(inside.collect::<Files>()).filter(|f| !f.is_empty())?.into())
            }
        };
        Some(Self::new(self.label_of(dir), self.trust, store))
    }

    /// Serves `file` at `path`. It may be another path's file, or a tree made from a foreign one.
    pub(crate) fn add(&mut self, path: &str, file: File) {
        self.added.insert(path.to_owned(), file.moved_to(path));
    }

    pub(crate) fn note(&mut self, note: Diagnostic) {
        self.notes.push(note);
    }

    pub(crate) fn label_of(&self, path: &str) -> String {
        match self.label.trim_end_matches('/') {
            "" | "." => path.to_owned(),
            label => format!("{label}/{path}"),
        }
    }

    pub(crate) fn file(&self, path: &str) -> Option<File> {
        if let Some(file) = self.added.get(path) {
            return Some(file.clone());
        }
        let content = match &self.store {
            _ if self.hidden.contains(path) => return None,
            Store::Stock => Ok(Cow::Borrowed(STOCK.iter().find(|(name, _)| *name == path)?.1)),
            Store::Memory(files) => Ok(files.get(path)?.clone()),
            Store::Folder(root) => read_inside(root, path)?,
        };
        Some(self.named(path, content))
    }

    fn named(&self, path: &str, content: io::Result<Cow<'static, [u8]>>) -> File {
        File::new(path, self.label_of(path), self.trust, content)
    }

    /// The names at the top of a folder on disk.
    pub(crate) fn top_names(&self) -> Vec<String> {
        let entries = self.folder().into_iter().flat_map(fs::read_dir).flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    pub(crate) fn files_in(&self, dir: &str) -> Vec<File> {
        let prefix = if dir.is_empty() { String::new() } else { format!("{dir}/") };
        let mut paths = Vec::new();
        match &self.store {
            Store::Stock => paths.extend(STOCK.iter().map(|(path, _)| path.to_string())),
            Store::Memory(files) => paths.extend(files.keys().cloned()),
            Store::Folder(root) => walk(root, dir, &mut paths),
        }
        paths.extend(self.added.keys().cloned());
        paths.retain(|path| path.starts_with(&prefix));
        paths.sort();
        paths.dedup();
        if paths.len() > MAX_FILES {
            let error = io::Error::other(format!("{dir} holds more than {MAX_FILES} files"));
            return vec![self.named(&paths[0], Err(error))];
        }
        paths.iter().filter_map(|path| self.file(path)).collect()
    }
}

/// `None` if there is no such file. A link may not lead out of the folder.
fn read_inside(root: &Path, path: &str) -> Option<io::Result<Cow<'static, [u8]>>> {
    match root.join(path).canonicalize() {
        Ok(real) if !real.starts_with(root) => {
            Some(Err(io::Error::other("it links to a place outside the configuration folder")))
        }
        Ok(real) => real.is_file().then(|| read_limited(&real)),
        Err(error) => {
            let absent = [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory];
            (!absent.contains(&error.kind())).then_some(Err(error))
        }
    }
}

fn walk(root: &Path, dir: &str, paths: &mut Vec<String>) {
    for entry in fs::read_dir(root.join(dir)).into_iter().flatten().flatten() {
        let path = Path::new(dir).join(entry.file_name()).to_string_lossy().into_owned();
        match entry.file_type() {
            _ if paths.len() > MAX_FILES => return,
            Ok(kind) if kind.is_dir() => walk(root, &path, paths),
            _ => paths.push(path),
        }
    }
}

/// Cheap to make: files are read and parsed only when asked for.
#[derive(Debug, Clone)]
pub struct Config {
    /// The stock files first.
    pub(crate) layers: Vec<Layer>,
    /// By label.
    pub(crate) consulted: Arc<Mutex<BTreeMap<String, File>>>,
    /// What the layers were made from.
    pub(crate) given: Vec<Layer>,
    /// Those read so far, by label and path, since many agents share one.
    pub(crate) policies: Arc<Mutex<BTreeMap<[String; 2], Policy>>>,
    pub(crate) remotes: Remotes,
    /// Of the lock file and the shared base.
    pub(crate) faults: Diagnostics,
}

impl Config {
    pub fn new(layers: impl IntoIterator<Item = Layer>) -> Self {
        Self::linked(layers.into_iter().collect(), Remotes::default())
    }

    pub fn stock() -> Self {
        Self::new([])
    }

    /// The same configuration without what a repository's untrusted files add or replace.
    pub fn trusted(&self) -> Self {
        let trusted = self.layers.iter().filter(|layer| layer.trust == Trust::Trusted);
        Self {
            layers: trusted.cloned().collect(),
            consulted: self.consulted.clone(),
            ..Self::stock()
        }
    }

    /// The files that have been asked for so far, for the record of a run.
    pub fn consulted(&self) -> Vec<File> {
        self.consulted.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    fn note(&self, file: &File) {
        let mut consulted = self.consulted.lock().unwrap_or_else(PoisonError::into_inner);
        consulted.insert(file.label().to_owned(), file.clone());
    }

    /// fullsend's, if any layer is.
    pub(crate) fn namespace(&self) -> Namespace {
        let mut all = self.layers.iter().map(|layer| layer.namespace);
        all.find(|namespace| *namespace != Namespace::default()).unwrap_or_default()
    }

    /// The file from the last layer that has it. A path that leaves the folder names nothing.
    pub fn file(&self, path: &str) -> Option<File> {
        let path = normalize(path)?;
        self.layers.iter().rev().find_map(|layer| layer.file(&path)).inspect(|file| self.note(file))
    }

    /// The file that a value in another file names.
    pub fn named(&self, path: &Located<String>) -> Result<File, Diagnostic> {
        self.file(path).ok_or_else(|| {
            let missing = path.error("missing-file", format!("there is no file `{}`", path.value));
            let top = path.trim_start_matches("./").split('/').next().unwrap_or_default();
            let near = self.files_in(top);
            missing
                .help("paths start at the configuration folder, and may not leave it")
                .suggest(path, near.iter().map(File::path))
        })
    }

    /// `stem.yaml` or `stem.yml` from every layer that has it, the weakest first.
    pub(crate) fn yaml_files(&self, stem: &str) -> Vec<File> {
        let Some(stem) = normalize(stem) else { return Vec::new() };
        let paths = [format!("{stem}.yaml"), format!("{stem}.yml")];
        let files = |layer: &Layer| paths.clone().map(|path| layer.file(&path));
        self.layers.iter().flat_map(files).flatten().inspect(|file| self.note(file)).collect()
    }

    /// Every file under `dir` at any depth, in path order, each from the last layer that has it.
    pub fn files_in(&self, dir: &str) -> Vec<File> {
        let Some(dir) = normalize(dir) else { return Vec::new() };
        let files = self.layers.iter().flat_map(|layer| layer.files_in(&dir));
        let by_path: BTreeMap<_, _> = files.map(|file| (file.path().to_owned(), file)).collect();
        // Agents are only listed from here; the one that runs is then asked for by name.
        by_path.values().filter(|_| dir != "harness").for_each(|file| self.note(file));
        by_path.into_values().collect()
    }
}

/// A relative path without `.` and `..`, or `None` if it is absolute or climbs out.
pub(crate) fn normalize(path: &str) -> Option<String> {
    let path = path.trim();
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    (!path.starts_with('/') && !parts.is_empty()).then(|| parts.join("/"))
}
