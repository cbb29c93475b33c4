//! `commits` in config.yaml: whose the agents' commits are, and where they go.

use harness_model::committer::CommitRules;
use serde::Deserialize;

use crate::Diagnostic;
use crate::yaml::Located;

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Commits {
    /// The author and committer. By default, the account that the token acts as.
    name: Option<Located<String>>,
    email: Option<Located<String>>,
    /// Adds a `Signed-off-by` line in that name.
    sign_off: bool,
    /// How the names of the agents' branches begin. By default `agent/`.
    branch_prefix: Option<Located<String>>,
    /// Opens a draft pull request when a check still fails, where otherwise nothing is pushed.
    draft_if_checks_fail: bool,
}

impl Commits {
    pub(crate) fn rules(&self) -> Result<CommitRules, Diagnostic> {
        let plain = |text: &str| {
            !text.is_empty() && !text.contains(|c: char| c.is_control() || "<>".contains(c))
        };
        let address = |text: &str| plain(text) && text.contains('@') && !text.contains(' ');
        let prefix = read(
            &self.branch_prefix,
            is_prefix,
            "`branch_prefix` takes letters, digits, `_`, `-` and `/`, and ends in `/` or `-`, as in `bot/`",
        )?;
        Ok(CommitRules {
            name: read(&self.name, plain, "`name` must be one line, without `<` or `>`")?,
            email: read(
                &self.email,
                address,
                "`email` must be an address alone, as in `bot@example.com`",
            )?,
            sign_off: self.sign_off,
            branch_prefix: prefix.unwrap_or_else(|| CommitRules::default().branch_prefix),
            draft_if_checks_fail: self.draft_if_checks_fail,
        })
    }
}

fn read(
    key: &Option<Located<String>>,
    is_valid: impl Fn(&str) -> bool,
    rule: &str,
) -> Result<Option<String>, Diagnostic> {
    match key {
        Some(text) if !is_valid(text.trim()) => Err(text.error("invalid-value", rule.to_owned())),
        _ => Ok(key.as_ref().map(|text| text.trim().to_owned())),
    }
}

fn is_prefix(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.ends_with(['/', '-'])
        && !text.contains("//")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-/".contains(c))
}
