//! A user's own scripts around an agent, and the files that they put into its sandbox.

use std::collections::BTreeMap;

use crate::Files;

/// Whether a variable's name says that it is secret.
pub fn is_secret(name: &str) -> bool {
    ["_TOKEN", "SECRET", "PASSWORD", "API_KEY", "PRIVATE_KEY", "ACCESS_KEY", "WEBHOOK_URL"]
        .iter()
        .any(|word| name.ends_with(word))
}

/// Variables are as they were written, in an agent's `env` too: their values depend on the job.
#[derive(Debug, Clone, Default)]
pub struct Hooks {
    pub role: String,
    pub slug: String,
    /// A shell line. The three scripts are paths in `files`.
    pub preflight: Option<String>,
    pub pre: Option<String>,
    pub validation: Option<String>,
    pub post: Option<String>,
    /// The next attempt is not shown what the validation script printed.
    pub silent: bool,
    /// No schema or grant says what the result is, so there need be none.
    pub free_form: bool,
    pub runner_env: BTreeMap<String, String>,
    pub host_files: Vec<HostFile>,
    pub input: Files,
    /// The prefixes below which the agent may ask for skills, and how often.
    pub fetch: Option<(Vec<String>, u32)>,
    /// The part of the configuration that scripts see.
    pub files: Files,
}

#[derive(Debug, Clone)]
pub struct HostFile {
    pub src: String,
    pub dest: String,
    pub expand: bool,
    pub optional: bool,
}
