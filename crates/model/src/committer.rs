//! Whose name is on the commits that we push, and how we know them again.

use crate::marker::Namespace;

/// The variable that holds an SSH private key.
pub const SIGNING_KEY: &str = "HARNESS_SIGNING_KEY";
pub const AGENT_TRAILER: &str = "Harness-Agent: ";

/// From `commits` in config.yaml.
#[derive(Debug, Clone)]
pub struct CommitRules {
    pub name: Option<String>,
    pub email: Option<String>,
    pub sign_off: bool,
    /// How the names of the agents' branches begin.
    pub branch_prefix: String,
    pub draft_if_checks_fail: bool,
}

impl Default for CommitRules {
    fn default() -> Self {
        let branch_prefix = "agent/".to_owned();
        Self {
            name: None,
            email: None,
            sign_off: false,
            branch_prefix,
            draft_if_checks_fail: false,
        }
    }
}

impl CommitRules {
    pub fn pictures_branch(&self, head: &str) -> String {
        format!("{}pictures/{head}", self.branch_prefix)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Committer {
    pub name: String,
    pub email: String,
    /// A forge shows a signature as verified only if the key belongs to this account.
    pub can_own_key: bool,
}

impl Committer {
    /// Without the characters that would end a field of a commit's header.
    pub fn new(name: &str, email: &str, can_own_key: bool) -> Self {
        let plain = |text: &str| {
            text.replace(|c: char| c.is_control() || "<>".contains(c), "").trim().to_owned()
        };
        Self { name: plain(name), email: plain(email), can_own_key }
    }
}

/// Such as `harness-code`.
pub fn agent_name(def: &crate::agent::AgentDef, namespace: Namespace) -> String {
    format!("{namespace}-{}", def.stock.as_ref().unwrap_or(&def.name))
}

/// It names the tree, so it no longer holds once a person has amended the commit.
pub fn agent_trailer(agent: &str, tree: &str) -> String {
    format!("{AGENT_TRAILER}{agent} (tree {})", tree.get(..12).unwrap_or(tree))
}

/// The agent that a message's trailer names. Anyone can write one.
pub fn agent_of(message: &str) -> Option<&str> {
    message.lines().rev().find_map(|line| line.strip_prefix(AGENT_TRAILER)?.split(' ').next())
}

/// The address on commits inside a sandbox. Its domain can never belong to anyone.
pub fn bot_email(author: &str) -> String {
    format!("{author}@agents.invalid")
}

/// Whether a commit's author or committer is an agent, and not an account that others may share.
pub fn is_bot(name: &str, email: &str) -> bool {
    let stock =
        |ns: &Namespace| ["code", "fix"].iter().any(|agent| name == format!("{ns}-{agent}"));
    email == bot_email(name) || Namespace::ALL.iter().any(stock)
}
