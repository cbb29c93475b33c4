//! ethpandaops' reviewers.

mod convert;

use harness_config::{Converter, Diagnostics, Layer};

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
