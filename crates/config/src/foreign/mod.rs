//! Where configuration is found, and the other products' formats, each read in place as layers.

mod ethpandaops;
pub(crate) mod flipt;
mod fluxy;
pub(crate) mod fullsend;
pub(crate) mod llmaw;
mod tree;

use std::path::Path;

use harness_model::Files;

use crate::{Config, Diagnostics, Layer, Trust};

const OWN_FOLDER: &str = ".harness";

/// The weakest first. A repository's `.harness` comes after them all.
const FORMATS: &[Format] =
    &[ethpandaops::FORMAT, llmaw::FORMAT, fluxy::FORMAT, flipt::FORMAT, fullsend::FORMAT];

struct Format {
    /// Where a repository keeps it. `None` if it is the top of a folder that the user names.
    folder: Option<&'static str>,
    /// Whether a folder that the user named holds this format, going by its content.
    recognises: fn(&Layer) -> bool,
    /// The folder's files as ours: see [`Layer::add`] and [`Layer::note`].
    convert: fn(Layer) -> Result<Layer, Diagnostics>,
}

impl Layer {
    /// The files that this layer was made from, if they are those of the product in `folder`.
    fn kept(&self, folder: &str) -> Option<&Self> {
        self.theirs.as_ref().filter(|(kept, _)| *kept == folder).map(|(_, layer)| &**layer)
    }
}

impl Config {
    /// The folders of a repository that may configure it.
    pub fn folders() -> Vec<&'static str> {
        FORMATS.iter().filter_map(|format| format.folder).chain([OWN_FOLDER]).collect()
    }

    /// From the files below [`Self::folders`], by their paths from the top of the repository.
    pub fn from_repository(files: Files, trust: Trust) -> Result<Self, Diagnostics> {
        Self::from_top(&Layer::from_files("", files, trust))
    }

    /// A folder that the user named, and so trusts: configuration in any format, or a repository.
    pub fn from_dir(dir: &Path) -> Result<Self, Diagnostics> {
        if dir.is_file() {
            // One of Fluxy's workflows, under any name.
            let mut layer = Layer::from_files("", Files::new(), Trust::Trusted);
            layer.add(fluxy::WORKFLOW, crate::File::read(dir));
            if (fluxy::FORMAT.recognises)(&layer) {
                return Ok(Self::new([fluxy::convert(layer)?]));
            }
        }
        Self::open(dir, true)
    }

    /// As [`Self::from_dir`], but `dir` may be a repository that has no configuration at all.
    pub fn from_checkout(dir: &Path) -> Result<Self, Diagnostics> {
        // At the top of a repository, config.yaml is as likely to be another program's.
        Self::open(dir, !dir.join(".git").exists())
    }

    fn open(dir: &Path, is_configuration: bool) -> Result<Self, Diagnostics> {
        let layer = Layer::from_dir(dir)?;
        if layer.below(OWN_FOLDER).is_some() {
            return Self::from_top(&layer);
        }
        let real = dir.canonicalize().unwrap_or_default();
        let named = |format: &&Format| format.folder.is_some_and(|folder| real.ends_with(folder));
        let by_content = || FORMATS.iter().find(|format| (format.recognises)(&layer));
        if let Some(format) = FORMATS.iter().find(named).or_else(by_content) {
            return Ok(Self::new([(format.convert)(layer)?]));
        }
        let is_top = || Self::folders().iter().any(|folder| layer.below(folder).is_some());
        if layer.below("harness").is_some() || is_configuration && !is_top() {
            return Ok(Self::new([layer]));
        }
        Self::from_top(&layer)
    }

    fn from_top(top: &Layer) -> Result<Self, Diagnostics> {
        let found = |format: &Format| match format.folder {
            Some(folder) => top.below(folder).map(format.convert),
            None => (format.recognises)(top).then(|| (format.convert)(top.clone())),
        };
        let mut layers: Vec<Layer> = FORMATS.iter().filter_map(found).collect::<Result<_, _>>()?;
        layers.extend(top.below(OWN_FOLDER));
        Ok(Self::new(layers))
    }
}
