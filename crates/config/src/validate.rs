//! Every file of a configuration, checked in one pass with no credential, variable or network.

use harness_model::ForgeKind;
use harness_model::agent::AgentDef;
use harness_model::flow::Flows;

use crate::agent::STEP_AGENT;
use crate::{Config, Diagnostics, inference, policy};

pub struct Validated {
    /// Each agent that loads, once for each forge.
    pub agents: Vec<AgentDef>,
    pub flows: Flows,
    pub problems: Diagnostics,
}

impl Config {
    pub fn validate(&self) -> Validated {
        let mut problems = policy::validate(self);
        problems.extend(inference::check(self));
        problems.extend(self.layers.iter().flat_map(|layer| layer.notes.clone()));
        let mut agents = Vec::new();
        for forge in [ForgeKind::GitHub, ForgeKind::GitLab, ForgeKind::Jira, ForgeKind::Local] {
            problems.take(self.agent_outline(STEP_AGENT, forge));
            let names = self.agent_names();
            agents.extend(
                names.iter().filter_map(|name| problems.take(self.agent_outline(name, forge))),
            );
        }
        let flows = problems.take(self.flows()).unwrap_or_default();
        Validated { agents, flows, problems }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stock_files_are_valid() {
        let validated = crate::Config::stock().validate();
        assert!(validated.problems.is_empty(), "{}", validated.problems);
        assert!(validated.agents.iter().any(|agent| agent.name == "triage"));
    }
}
