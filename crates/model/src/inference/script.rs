//! What the scripted model says, turn by turn.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Debug, Clone, Default)]
pub struct Script {
    /// For an agent that `agents` does not name.
    pub any_agent: Option<Part>,
    pub agents: BTreeMap<String, Part>,
}

impl Script {
    pub fn part(&self, agent: &str) -> Option<&Part> {
        self.agents.get(agent).or(self.any_agent.as_ref())
    }
}

/// One agent's share of a script.
#[derive(Debug, Clone, Default)]
pub struct Part {
    pub turns: Vec<Turn>,
    pub sub_agents: BTreeMap<String, Vec<Turn>>,
}

#[derive(Debug, Clone, Default)]
pub struct Turn {
    pub say: Option<String>,
    pub calls: Vec<Call>,
}

#[derive(Debug, Clone)]
pub enum Call {
    /// Through whichever shell tool the runtime offers.
    Bash(String),
    Tool {
        name: String,
        input: Value,
    },
    /// Handed in by whichever means the runtime offers.
    Result(Value),
}
