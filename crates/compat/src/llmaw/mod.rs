//! llm-augmented-workflows' rules.

mod convert;
mod hooks;
mod tracker;

use harness_config::remote::Remotes;
use harness_config::rules::STEP_AGENT;
use harness_config::{Config, Converter, Diagnostics, Layer};
use harness_model::agent::AgentDef;
use harness_model::{Env, Error};
use std::path::Path;

use self::convert::FOLDER;
pub use self::convert::local_tracker;
pub use self::tracker::take_over;
use harness_engine::hooks::{Extension, Hooks};

#[derive(Debug)]
pub(crate) struct Llmaw;

impl Converter for Llmaw {
    fn folder(&self) -> Option<&'static str> {
        Some(FOLDER)
    }

    fn convert(&self, layer: Layer) -> Result<Layer, Diagnostics> {
        convert::convert(layer)
    }

    fn complete(&self, layer: Layer, remotes: &mut Remotes, faults: &mut Diagnostics) -> Layer {
        convert::borrow(layer, remotes, faults)
    }

    /// A variable gives the model of a step that names none, where this product's file has the steps.
    fn adjust_agent(&self, layers: &[Layer], agent: &mut AgentDef, env: &Env) {
        let model = &mut agent.runtime_config.model;
        if agent.name == STEP_AGENT
            && model.is_none()
            && layers.iter().any(|layer| layer.kept(FOLDER).is_some())
        {
            *model = env.get("OPENCODE_MODEL").map(str::to_owned);
        }
    }
}

impl Extension for Llmaw {
    fn hooks(&self, def: &AgentDef) -> Option<Box<dyn Hooks>> {
        Some(Box::new(hooks::OutcomeFile::of(def)?))
    }

    fn command_variables(
        &self,
        config: &Config,
        folder: &Path,
    ) -> Result<Vec<(String, String)>, Error> {
        for (name, content) in convert::tooling(config.layers())? {
            harness_record::run_dir::write_program(folder, &name, &content)?;
        }
        Ok(vec![("LLMAW_TOOLING_ROOT".to_owned(), folder.display().to_string())])
    }
}
