//! Flipt's agents for pull requests and issues.

mod convert;

use harness_config::{Converter, Diagnostic, Diagnostics, Layer};
use harness_model::Env;

#[derive(Debug)]
pub(crate) struct Flipt;

impl Converter for Flipt {
    fn folder(&self) -> Option<&'static str> {
        Some(convert::FOLDER)
    }

    fn recognises(&self, layer: &Layer) -> bool {
        convert::recognises(layer)
    }

    fn convert(&self, layer: Layer) -> Result<Layer, Diagnostics> {
        Ok(convert::convert(layer))
    }

    fn layers_for_agent(
        &self,
        layers: &[Layer],
        name: &str,
        env: &Env,
    ) -> Result<Option<Vec<Layer>>, Diagnostic> {
        convert::with_inputs(layers, name, env)
    }
}
