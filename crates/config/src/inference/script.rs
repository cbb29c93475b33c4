//! The file that tells the scripted model what to say.

use std::collections::BTreeMap;
use std::path::Path;

use harness_model::inference::{Call, Part, Script, Turn};
use serde::Deserialize;
use serde_json::{Value, json};

use super::check_version;
use crate::yaml::{self, Located, Node};
use crate::{Diagnostics, File};

type Turns = Vec<Located<TurnFile>>;

#[derive(Deserialize, schemars::JsonSchema)]
pub(crate) struct ScriptFile {
    version: Located<u32>,
    turns: Option<Turns>,
    #[serde(default)]
    sub_agents: BTreeMap<String, Turns>,
    #[serde(default)]
    agents: BTreeMap<String, PartFile>,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct PartFile {
    turns: Turns,
    #[serde(default)]
    sub_agents: BTreeMap<String, Turns>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct TurnFile {
    say: Option<String>,
    bash: Option<String>,
    tool: Option<String>,
    input: Option<Value>,
    result: Option<Value>,
    /// Made together, in one turn.
    calls: Turns,
}

pub fn script(path: &Path) -> Result<Script, Diagnostics> {
    let file = File::read(path);
    let ScriptFile { version, turns, sub_agents, agents } = yaml::parse(&file)?;
    let mut problems = Diagnostics::default();
    problems.take(check_version(&version));
    if turns.is_none() && (agents.is_empty() || !sub_agents.is_empty()) {
        let problem = file.start().error("missing-key", "this script has no `turns`");
        problems.push(problem.help("add `turns`, or put each agent's part under `agents`"));
    }
    let mut part = |file: PartFile| {
        let mut read = |turns: Turns| turns.into_iter().map(|t| turn(t, &mut problems)).collect();
        Part {
            turns: read(file.turns),
            sub_agents: file.sub_agents.into_iter().map(|(name, t)| (name, read(t))).collect(),
        }
    };
    let script = Script {
        any_agent: turns.map(|turns| part(PartFile { turns, sub_agents })),
        agents: agents.into_iter().map(|(name, file)| (name, part(file))).collect(),
    };
    problems.or(script)
}

/// A list of turns that is written inside another file.
pub fn script_of_turns(node: &Node) -> Result<Script, Diagnostics> {
    let mut problems = Diagnostics::default();
    let turns = node.to::<Turns>()?.into_iter().map(|t| turn(t, &mut problems)).collect();
    problems.or(Script { any_agent: Some(Part { turns, ..Part::default() }), ..Script::default() })
}

fn turn(Located { value: file, place }: Located<TurnFile>, problems: &mut Diagnostics) -> Turn {
    if file.input.is_some() && file.tool.is_none() {
        problems.push(place.error("turn", "`input` with no tool").help("name one with `tool`"));
    }
    let input = file.input.unwrap_or_else(|| json!({}));
    let mut calls: Vec<Call> = file.bash.map(Call::Bash).into_iter().collect();
    calls.extend(file.tool.map(|name| Call::Tool { name, input }));
    for call in file.calls {
        if call.say.is_some() {
            problems.push(call.error("turn", "a call cannot `say`").help("move it up to the turn"));
        }
        calls.extend(turn(call, problems).calls);
    }
    calls.extend(file.result.map(Call::Result));
    if calls.is_empty() && file.say.is_none() {
        let help = "give it `say`, `bash`, `tool`, `result` or `calls`";
        problems.push(place.error("turn", "this turn does nothing").help(help));
    }
    Turn { say: file.say, calls }
}
