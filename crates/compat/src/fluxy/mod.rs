//! Fluxy's workflows.

mod convert;

use harness_config::{Converter, Diagnostics, Layer};

#[derive(Debug)]
pub(crate) struct Fluxy;

impl Converter for Fluxy {
    fn folder(&self) -> Option<&'static str> {
        Some(".fluxy")
    }

    fn recognises(&self, layer: &Layer) -> bool {
        convert::recognises(layer)
    }

    fn single_file(&self) -> Option<&'static str> {
        Some(convert::WORKFLOW)
    }

    fn convert(&self, layer: Layer) -> Result<Layer, Diagnostics> {
        convert::convert(layer)
    }
}
