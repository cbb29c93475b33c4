//! Where configuration is found, and in whose format it is.

use std::path::Path;

use harness_model::Files;

use crate::{Config, Converter, Converters, Diagnostics, File, Layer, Trust};

const OWN_FOLDER: &str = ".harness";

impl Config {
    /// The folders of a repository that may configure it.
    pub fn folders(converters: Converters) -> Vec<&'static str> {
        converters.iter().filter_map(|converter| converter.folder()).chain([OWN_FOLDER]).collect()
    }

    /// From the files below [`Self::folders`], by their paths from the top of the repository.
    pub fn from_repository(
        files: Files,
        trust: Trust,
        converters: Converters,
    ) -> Result<Self, Diagnostics> {
        Self::from_top(&Layer::from_files("", files, trust), converters)
    }

    /// A path that the user named, and so trusts: configuration in any format, or a repository.
    pub fn from_dir(path: &Path, converters: Converters) -> Result<Self, Diagnostics> {
        for converter in converters {
            let Some(name) = converter.single_file().filter(|_| path.is_file()) else { continue };
            let mut layer = Layer::from_files("", Files::new(), Trust::Trusted);
            layer.add(name, File::read(path));
            if converter.recognises(&layer) {
                return Ok(Self::from_layers([converter.convert(layer)?], converters));
            }
        }
        Self::open(path, true, converters)
    }

    /// As [`Self::from_dir`], but `dir` may be a repository that has no configuration at all.
    pub fn from_checkout(dir: &Path, converters: Converters) -> Result<Self, Diagnostics> {
        // At the top of a repository, config.yaml is as likely to be another program's.
        Self::open(dir, !dir.join(".git").exists(), converters)
    }

    fn open(
        dir: &Path,
        is_configuration: bool,
        converters: Converters,
    ) -> Result<Self, Diagnostics> {
        let layer = Layer::from_dir(dir)?;
        if layer.below(OWN_FOLDER).is_some() {
            return Self::from_top(&layer, converters);
        }
        let real = dir.canonicalize().unwrap_or_default();
        let by_name =
            converters.iter().find(|it| it.folder().is_some_and(|folder| real.ends_with(folder)));
        let by_content = || converters.iter().find(|it| it.recognises(&layer));
        if let Some(converter) = by_name.or_else(by_content) {
            return Ok(Self::from_layers([converter.convert(layer)?], converters));
        }
        let is_top =
            || Self::folders(converters).iter().any(|folder| layer.below(folder).is_some());
        if layer.below("harness").is_some() || is_configuration && !is_top() {
            return Ok(Self::from_layers([layer], converters));
        }
        Self::from_top(&layer, converters)
    }

    fn from_top(top: &Layer, converters: Converters) -> Result<Self, Diagnostics> {
        let found = |converter: &&dyn Converter| {
            let theirs = match converter.folder() {
                Some(folder) => top.below(folder),
                None => converter.recognises(top).then(|| top.clone()),
            };
            theirs.map(|layer| converter.convert(layer))
        };
        let mut layers: Vec<Layer> =
            converters.iter().filter_map(found).collect::<Result<_, _>>()?;
        layers.extend(top.below(OWN_FOLDER));
        Ok(Self::from_layers(layers, converters))
    }
}
