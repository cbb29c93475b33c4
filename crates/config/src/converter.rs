//! The seam for other products' formats, each of which is read in place as a layer of ours.

use std::fmt::Debug;

use harness_model::Env;
use harness_model::agent::AgentDef;
use harness_model::job::Scope;

use crate::remote::Remotes;
use crate::{Diagnostic, Diagnostics, Layer};

/// The weakest first. A repository's `.harness` comes after them all.
pub type Converters = &'static [&'static dyn Converter];

/// The steps after [`Self::convert`] are offered to every converter, whoever made the layers.
pub trait Converter: Debug + Sync + std::panic::RefUnwindSafe {
    /// Where a repository keeps the product's files. `None` if that is its top.
    fn folder(&self) -> Option<&'static str>;

    /// Whether a folder that the user named holds this format, going by its content.
    fn recognises(&self, _layer: &Layer) -> bool {
        false
    }

    /// The file of that folder that the user may name on its own, under any name.
    fn single_file(&self) -> Option<&'static str> {
        None
    }

    /// The folder's files as ours: see [`Layer::add`] and [`Layer::note`].
    fn convert(&self, layer: Layer) -> Result<Layer, Diagnostics>;

    /// The part that needs remote files. It starts afresh whenever `remotes` has new answers.
    fn complete(&self, layer: Layer, _remotes: &mut Remotes, _faults: &mut Diagnostics) -> Layer {
        layer
    }

    /// Other layers to read the agent `name` from, for a product that variables configure.
    fn layers_for_agent(
        &self,
        _layers: &[Layer],
        _name: &str,
        _env: &Env,
    ) -> Result<Option<Vec<Layer>>, Diagnostic> {
        Ok(None)
    }

    /// The variables that an agent's files are read with, if the product has its own names for some.
    fn variables(&self, _: &Scope, _env: &Env) -> Option<Env> {
        None
    }

    /// Fits an agent that is about to run to this host.
    fn adjust_agent(&self, _layers: &[Layer], _agent: &mut AgentDef, _env: &Env) {}

    /// The variable in which the product's scripts expect the configuration folder.
    fn folder_variable(&self) -> Option<&'static str> {
        None
    }
}
