//! ethpandaops' reviewers.

mod convert;
mod hooks;

use harness_config::{Converter, Diagnostics, Layer};
use harness_engine::hooks::{Extension, Hooks};
use harness_model::agent::AgentDef;

#[derive(Debug)]
pub(crate) struct Ethpandaops;

impl Converter for Ethpandaops {
    fn folder(&self) -> Option<&'static str> {
        None
    }

    fn recognises(&self, layer: &Layer) -> bool {
        convert::recognises(layer)
    }

    fn convert(&self, layer: Layer) -> Result<Layer, Diagnostics> {
        convert::convert(layer)
    }
}

impl Extension for Ethpandaops {
    fn hooks(&self, def: &AgentDef) -> Option<Box<dyn Hooks>> {
        Some(Box::new(hooks::Remarks::of(def)?))
    }
}
