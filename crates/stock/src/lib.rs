//! The stock agents: what each reads, and its planning function.
//!
//! Nothing here can write to a forge. An agent gathers a [`Context`] before the sandbox starts,
//! and afterwards turns the result and the forge's present state into a plan.

mod agent;
mod authority;
mod briefing;
mod code;
mod custom;
mod diff;
mod fix;
pub mod knobs;
mod label_actions;
pub mod prioritize;
pub mod render;
pub mod retro;
mod review;
pub mod scribe;
mod triage;

pub use agent::{Agent, Checkout, Context, Error, Gathered, Planner, Run, Work, fixed};
pub use custom::effects_schema;
pub use diff::comment as inline_comment;

use harness_model::Env;
use harness_model::agent::AgentDef;
use knobs::Knobs;

type Build = fn(&AgentDef, &mut Knobs) -> Box<dyn Agent>;

const STOCK: [(&str, Build); 7] = [
    ("triage", triage::build),
    ("code", code::build),
    ("review", review::build),
    ("fix", fix::build),
    ("prioritize", prioritize::build),
    ("retro", retro::build),
    ("scribe", scribe::build),
];

/// The reading and planning half of an agent, or every fault in its settings.
pub fn build(def: &AgentDef, env: &Env) -> Result<Box<dyn Agent>, Vec<String>> {
    let unknown = |name: &str| {
        let names = STOCK.map(|(name, _)| name).join(", ");
        vec![format!("{}: `stock` is {name:?}; expected one of {names}", def.name)]
    };
    let build = match def.stock.as_deref() {
        None => custom::build,
        Some(name) => STOCK.iter().find(|stock| stock.0 == name).ok_or_else(|| unknown(name))?.1,
    };
    let mut knobs = Knobs::new(&def.settings, env);
    let agent = build(def, &mut knobs);
    knobs.finish().map(|()| agent)
}

/// Blanks what an agent's plan never says, for a copy of its result that anyone may read.
pub fn withhold(def: &AgentDef, result: &mut serde_json::Value) {
    if def.stock.as_deref() == Some("triage") {
        triage::withhold(result);
    }
}
