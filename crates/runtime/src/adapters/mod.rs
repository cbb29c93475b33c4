//! Other makers' agent programs: how each is told about a task, and how its output is read.
//!
//! The sandbox is the boundary, so each program's own permission prompts and sandbox are off. So is
//! everything that it would load from the repository, which besides is not shown to it.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod opencode;
pub(crate) mod pi;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use harness_model::Env;
use harness_model::inference::ModelAccess;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::brief::Brief;
use crate::launch::text;
use crate::program::{self, Package};
use crate::{Launch, PrepareError, Task};

/// One program's translation of a task.
#[derive(Default)]
pub(crate) struct Invocation {
    arguments: Vec<String>,
    /// Configuration, by path below the home folder: the programs write next to it.
    home_files: Vec<(&'static str, String)>,
}

type Translate = fn(&Task<'_>, &ModelAccess, &mut Launch) -> Invocation;

/// What [`start_program`] does inside the sandbox.
#[derive(Serialize, Deserialize)]
struct Start {
    program: PathBuf,
    arguments: Vec<String>,
    files: BTreeMap<PathBuf, String>,
    /// The first message. It may be too long for an argument, or look like an option.
    input: PathBuf,
}

pub(crate) fn prepare(
    task: &Task<'_>,
    host: &Env,
    launch: &mut Launch,
    package: &Package,
    translate: Translate,
) -> Result<(), PrepareError> {
    let installed = package.locate(task.kind, host)?;
    let Invocation { arguments, home_files } = translate(task, task.model()?, launch);
    let shell = program::shell(host);
    launch.set([("SHELL", text(&shell))]);
    launch.programs.extend([installed.program.clone(), shell]);
    launch.read_only.extend(installed.read_only);
    // Under a heading, a message that starts with `/` is not taken for one of the program's commands.
    let message = format!("# Task\n\n{}", task.message);
    let start = Start {
        program: installed.program,
        arguments: installed.script.iter().map(|script| text(script)).chain(arguments).collect(),
        files: home_files
            .into_iter()
            .map(|(path, all)| (task.folders.home.join(path), all))
            .collect(),
        input: launch.file(task.folders.setup.join("task.md"), message).into(),
    };
    launch.inside(task, "start-program", &start)
}

/// Becomes the agent program that `spec_file` describes, or returns why it could not. The home
/// folder is filled from inside the sandbox, because an earlier attempt may have left links in it.
pub fn start_program(spec_file: &Path) -> String {
    let start: Start = match crate::load(spec_file) {
        Ok(start) => start,
        Err(reason) => return reason,
    };
    let ready = || {
        for (path, content) in &start.files {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            fs::write(path, content)?;
        }
        fs::File::open(&start.input)
    };
    let mut command = std::process::Command::new(&start.program);
    let error = ready()
        .map_or_else(|error| error, |input| command.args(&start.arguments).stdin(input).exec());
    format!("cannot start {}: {error}", start.program.display())
}

impl Invocation {
    fn with<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        self.arguments.extend(arguments.into_iter().map(str::to_owned));
        self
    }

    fn home_file(mut self, path: &'static str, content: impl ToString) -> Self {
        self.home_files.push((path, content.to_string()));
        self
    }
}

/// The agent's system prompt, for a program that runs sub-agents or one that does not.
fn system_prompt(task: &Task<'_>, has_sub_agents: bool) -> String {
    let brief = Brief::new(task, &task.runtime_config.prompt).skills_as_files();
    let brief = if has_sub_agents { brief } else { brief.sub_agents_as_files() };
    brief.result_as_file().text()
}

/// A program's names for the tools of a list. The result is a file and skills are files, so the
/// means to write one and read the others are always among them.
fn tool_names(
    task: &Task<'_>,
    tools: &Option<Vec<String>>,
    is_main: bool,
    names: &[(&str, &'static str)],
) -> Vec<&'static str> {
    let listed = |tool| crate::task::has_tool(tools, tool);
    let wanted = |tool| match tool {
        "agent" => is_main && (listed(tool) || !task.runtime_config.sub_agents.is_empty()),
        "write" => listed(tool) || (is_main && !listed("bash")),
        "read" => {
            listed(tool)
                || !task.runtime_config.skills.is_empty()
                || !task.runtime_config.sub_agents.is_empty()
        }
        _ => listed(tool),
    };
    let mut names: Vec<_> =
        names.iter().filter(|(ours, _)| wanted(ours)).map(|pair| pair.1).collect();
    names.dedup();
    names
}

/// Our name for one of a program's tools, if we have one.
fn our_name(theirs: String, names: &[(&str, &str)]) -> String {
    names.iter().find(|pair| pair.1 == theirs).map_or(theirs, |pair| pair.0.to_owned())
}

/// The servers in the form that Claude Code and pi share, each with the keys of `extra` too.
fn mcp_servers(task: &Task<'_>, extra: &[(&str, &str)]) -> Value {
    let servers = task.runtime_config.mcp.iter().map(|(name, server)| {
        let mut entry = match &server.url {
            Some(url) => json!({"type": "http", "url": url, "headers": server.headers}),
            None => json!({"command": server.command, "args": server.args, "env": server.env}),
        };
        for (key, value) in extra {
            entry[key] = (*value).into();
        }
        (name, entry)
    });
    json!({"mcpServers": servers.collect::<Value>()})
}
