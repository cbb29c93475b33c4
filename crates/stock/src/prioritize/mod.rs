//! The prioritize agent.

pub(crate) fn build(
    _def: &harness_model::agent::AgentDef,
    _knobs: &mut crate::knobs::Knobs,
) -> Box<dyn crate::Agent> {
    Box::new(crate::Unbuilt)
}
