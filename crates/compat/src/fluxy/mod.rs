//! Fluxy's workflows.

mod convert;
pub mod credentials;

use harness_config::{Converter, Diagnostics, Layer};

use harness_model::flow::{Action, Flows};

/// The name of the flow that a workflow becomes.
pub const FLOW: &str = "fluxy";

/// Fluxy takes no target: a workflow with `git-pr` opens a pull request where the checkout came from.
pub fn opens_pull(flows: &Flows) -> bool {
    let mut steps = flows.by_hand(FLOW).into_iter().flat_map(|flow| &flow.steps);
    steps.any(|step| matches!(step.action, Action::OpenPr) && !step.local_only)
}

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
