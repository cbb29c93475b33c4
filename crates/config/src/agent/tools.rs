//! Tool names as runtimes know them, with toolsets expanded.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::prompt::FrontMatter;
use crate::Diagnostic;
use crate::yaml::Located;

const BUILT_IN: [&str; 9] =
    ["agent", "bash", "edit", "find", "grep", "ls", "read", "skill", "write"];
const READ_ONLY: (&str, [&str; 4]) = ("read-only", ["read", "grep", "find", "ls"]);

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(crate) struct Toolset {
    #[serde(rename = "description")]
    _description: String,
    tools: Vec<Located<String>>,
    includes: Vec<Located<String>>,
}

pub(crate) type Toolsets = BTreeMap<String, Toolset>;

/// The tools that a harness file's names stand for, each a tool or a toolset.
pub(super) fn expand(
    names: &[Located<String>],
    sets: &Toolsets,
) -> Result<Vec<String>, Diagnostic> {
    let mut walk = Walk { sets, open: Vec::new(), done: Vec::new(), tools: Vec::new() };
    names.iter().try_for_each(|name| walk.add(name))?;
    Ok(walk.tools)
}

pub(crate) fn check(sets: &Toolsets) -> impl Iterator<Item = Diagnostic> {
    let members = sets.values().flat_map(|set| set.tools.iter().chain(&set.includes));
    members.filter_map(|name| expand(std::slice::from_ref(name), sets).err())
}

struct Walk<'a> {
    sets: &'a Toolsets,
    open: Vec<&'a str>,
    done: Vec<&'a str>,
    tools: Vec<String>,
}

impl<'a> Walk<'a> {
    fn add(&mut self, name: &'a Located<String>) -> Result<(), Diagnostic> {
        if self.open.contains(&name.as_str()) {
            let message = format!("the toolset `{}` includes itself", name.value);
            return Err(name.error("cycle", message).help("remove one of the `includes`"));
        }
        if self.done.contains(&name.as_str()) {
            return Ok(());
        }
        let tool = canonical(name);
        if let Some(set) = self.sets.get(name.as_str()) {
            self.open.push(name);
            set.tools.iter().chain(&set.includes).try_for_each(|member| self.add(member))?;
            self.done.extend(self.open.pop());
        } else if name.value == READ_ONLY.0 {
            READ_ONLY.1.into_iter().for_each(|tool| self.grant(tool));
        } else if BUILT_IN.contains(&tool.as_str()) || tool.starts_with("mcp__") {
            self.grant(&tool);
        } else {
            let known = self.sets.keys().map(String::as_str).chain([READ_ONLY.0]).chain(BUILT_IN);
            let message = format!("there is no tool or toolset `{}`", name.value);
            return Err(name.error("unknown-tool", message).suggest(name, known));
        }
        Ok(())
    }

    fn grant(&mut self, tool: &str) {
        if !self.tools.iter().any(|known| known == tool) {
            self.tools.push(tool.into());
        }
    }
}

/// `chosen`, or else a prompt's own tools, less those that the prompt disallows.
pub(super) fn permitted(chosen: Option<Vec<String>>, front: &FrontMatter) -> Option<Vec<String>> {
    let own = || Some(front.tools.as_ref()?.0.iter().map(|name| canonical(name)).collect());
    // `Bash(git push)` forbids one command, not the tool.
    let whole = front.disallowed_tools.0.iter().filter(|name| !name.contains('('));
    let forbidden: Vec<String> = whole.map(|name| canonical(name)).collect();
    let all = || (!forbidden.is_empty()).then(|| BUILT_IN.map(String::from).to_vec());
    let mut tools: Vec<String> = chosen.or_else(own).or_else(all)?;
    tools.retain(|tool| !forbidden.contains(tool));
    Some(tools)
}

fn canonical(name: &str) -> String {
    let name = name.split('(').next().unwrap_or_default().trim();
    match name.to_lowercase().as_str() {
        _ if name.starts_with("mcp__") => name.into(),
        "glob" => "find".into(),
        "multiedit" => "edit".into(),
        "task" => "agent".into(),
        other => other.into(),
    }
}
