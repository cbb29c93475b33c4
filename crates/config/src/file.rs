//! One configuration file, how far its author is trusted, and the places and values in it.
//!
//! These types hold each other: a converted file holds its tree, and each node its place in a file.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde_json::Value as Json;

use crate::{Diagnostic, Diagnostics, Location};

/// The largest file that configuration may hold.
pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// Stock files, whatever the user named on the command line, and the default branch in CI.
    Trusted,
    /// A repository's own files outside CI: they read no host file or variable and add no endpoint.
    Untrusted,
}

/// Cheap to clone. A file that could not be read says so when its content is asked for.
#[derive(Clone)]
pub struct File {
    inner: Arc<Inner>,
    path: Arc<str>,
    /// What it parses to, when a converter has made that already.
    pub(crate) tree: Option<Arc<Node>>,
    pub(crate) forgives_unknown_keys: bool,
}

/// The tree's places go on pointing into the file that it was made from.
impl From<Node> for File {
    fn from(tree: Node) -> Self {
        let source = tree.place.file.clone();
        Self { tree: Some(Arc::new(tree)), ..source }
    }
}

struct Inner {
    label: String,
    trust: Trust,
    content: io::Result<Cow<'static, [u8]>>,
    text: OnceLock<Option<String>>,
}

impl File {
    pub fn new(
        path: &str,
        label: String,
        trust: Trust,
        content: io::Result<Cow<'static, [u8]>>,
    ) -> Self {
        let content = content.and_then(|bytes| match bytes.len() {
            0..=MAX_FILE_BYTES => Ok(bytes),
            _ => Err(io::Error::other("it is larger than the limit of 1 MiB")),
        });
        let inner = Arc::new(Inner { label, trust, content, text: OnceLock::new() });
        Self { inner, path: path.into(), tree: None, forgives_unknown_keys: false }
    }

    pub(crate) fn is_stock(&self) -> bool {
        self.label().split('/').next() == Some(crate::stock::LABEL)
    }

    /// Whether a converter made it.
    pub fn is_converted(&self) -> bool {
        self.tree.is_some()
    }

    pub(crate) fn moved_to(self, path: &str) -> Self {
        Self { path: path.into(), ..self }
    }

    /// A file that the user named on the command line.
    pub fn read(path: &Path) -> Self {
        let label = path.display().to_string();
        Self::new(&label.clone(), label, Trust::Trusted, read_limited(path))
    }

    pub fn from_text(label: &str, text: &str, trust: Trust) -> Self {
        Self::new(label, label.into(), trust, Ok(text.as_bytes().to_vec().into()))
    }

    /// The path within its layer.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The name under which the user knows it.
    pub fn label(&self) -> &str {
        &self.inner.label
    }

    /// The last part of the path, without its extension.
    pub fn stem(&self) -> &str {
        let name = self.path().rsplit('/').next().unwrap_or_default();
        name.rsplit_once('.').map_or(name, |(stem, _)| stem)
    }

    pub fn trust(&self) -> Trust {
        self.inner.trust
    }

    pub fn bytes(&self) -> Result<&Cow<'static, [u8]>, Diagnostics> {
        self.inner.content.as_ref().map_err(|error| {
            self.start().error("unreadable", format!("cannot read this file: {error}")).into()
        })
    }

    /// The content without a byte order mark, and with LF line ends.
    pub fn text(&self) -> Result<&str, Diagnostics> {
        let bytes = self.bytes()?;
        let text = self.inner.text.get_or_init(|| {
            let text = str::from_utf8(bytes).ok()?;
            Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
        });
        text.as_deref().ok_or_else(|| {
            let problem = Diagnostic::error("encoding", "this file is not UTF-8 text");
            problem.at(&self.start()).help("save it as UTF-8").into()
        })
    }

    fn line(&self, number: usize) -> Option<&str> {
        self.inner.text.get()?.as_deref()?.lines().nth(number.checked_sub(1)?)
    }

    pub fn start(&self) -> Place {
        Place { file: self.clone(), line: 1, column: 1 }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())
    }
}

#[derive(Debug, Clone)]
pub struct Place {
    pub file: File,
    /// From 1, as is the column.
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn error(&self, code: &'static str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(code, message).at(self)
    }

    /// Refuses `action`, such as "add an endpoint", if an untrusted file asks for it here.
    pub fn require_trust(&self, action: &str) -> Result<(), Diagnostic> {
        match self.file.trust() {
            Trust::Trusted => Ok(()),
            Trust::Untrusted => Err(self
                .error(
                    "untrusted",
                    format!("outside CI, a repository's own files may not {action}"),
                )
                .help("read them, and if you trust them pass their folder as `--config`")),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file.label(), self.line, self.column)
    }
}

impl From<&Place> for Location {
    fn from(Place { file, line, column }: &Place) -> Self {
        Self::new(file.label(), *line, *column, file.line(*line))
    }
}

/// A value and where it was written. It cannot be read inside `flatten` or `untagged` types.
#[derive(Debug, Clone)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Located<T> {
    pub fn error(&self, code: &'static str, message: impl Into<String>) -> Diagnostic {
        self.place.error(code, message)
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub type Node = Located<Value>;

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    /// The text as written, so that `1.10` can be a string, and what YAML takes it for.
    Scalar(String, Json),
    List(Vec<Node>),
    Map(Vec<(Located<String>, Node)>),
}

/// Reads one byte past the limit, so that an oversized file is noticed without being buffered.
pub(crate) fn read_limited(path: &Path) -> io::Result<Cow<'static, [u8]>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}
