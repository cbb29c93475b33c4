//! The commands that check and explain configuration.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use harness_config::{Config, Diagnostic, Diagnostics, Validated};
use harness_model::Env;
use harness_model::agent::AgentDef;
use harness_model::flow::{Action, Flows};
use serde_json::json;

use crate::dispatch::workflow;
use crate::summary::{complain, print_json, say};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check a repository's configuration, and report every fault
    Validate {
        /// A repository, or a configuration folder
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Use no network
        #[arg(long)]
        offline: bool,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub(crate) fn run(self, _env: Env) -> ExitCode {
        let Self::Validate { dir, offline: _, json } = self;
        let (agents, flows, problems) = match Config::from_checkout(&dir) {
            Ok(config) => check(&config, &dir),
            Err(problems) => (Vec::new(), Vec::new(), problems),
        };
        if json {
            print_json(&json!({"agents": agents, "flows": flows, "diagnostics": problems}));
        } else if !problems.is_empty() {
            complain(&format!("{problems}\n"));
        }
        if problems.has_errors() {
            return ExitCode::from(2);
        }
        if !json {
            say(&format!(
                "The configuration is valid.\nAgents: {}\nFlows: {}",
                agents.join(", "),
                flows.join(", ")
            ));
        }
        ExitCode::SUCCESS
    }
}

fn check(config: &Config, dir: &Path) -> (Vec<String>, Vec<String>, Diagnostics) {
    let Validated { agents, flows, mut problems } = config.validate();
    problems.extend(agents.iter().flat_map(faults));
    problems.extend(host_commands(&flows));
    if !problems.has_errors() {
        problems.extend(outdated_workflow(&flows, dir));
        problems.extend(targets_only_for_ci(config, dir));
    }
    (config.agent_names(), flows.flows.into_iter().map(|flow| flow.name).collect(), problems)
}

/// What only the agent's own code and its runtime can judge.
fn faults(agent: &AgentDef) -> Vec<Diagnostic> {
    let about = |text: String| format!("{}: {text}", agent.name);
    let settings = harness_stock::build(agent, &Env::default()).err().unwrap_or_default();
    let schema =
        agent.schema.as_ref().and_then(|schema| harness_runtime::ResultSchema::new(schema).err());
    let shortcomings = harness_runtime::shortcomings(agent.runtime, &agent.mind);
    (settings.into_iter().map(|fault| Diagnostic::error("invalid-setting", fault)))
        .chain(schema.map(|fault| Diagnostic::error("invalid-schema", about(fault.to_string()))))
        .chain(shortcomings.into_iter().map(|lack| Diagnostic::warning("runtime", about(lack))))
        .collect()
}

fn host_commands(flows: &Flows) -> impl Iterator<Item = Diagnostic> {
    let on_host = flows.flows.iter().filter(|flow| {
        let routines = flow.routine.iter().chain(flow.rules.iter().map(|rule| &rule.routine));
        routines
            .flat_map(|routine| &routine.steps)
            .any(|step| matches!(step.action, Action::Commands { on_host: true, .. }))
    });
    on_host.map(|flow| {
        Diagnostic::warning(
            "host-commands",
            format!("the flow {} runs commands on the host", flow.name),
        )
        .help(
            "they are trusted code, with every secret of the job, that no sandbox or guard covers",
        )
    })
}

fn targets_only_for_ci(config: &Config, dir: &Path) -> Option<Diagnostic> {
    let mut git = std::process::Command::new("git");
    let origin =
        git.args(["config", "--get", "remote.origin.url"]).current_dir(dir).output().ok()?;
    let origin = String::from_utf8_lossy(&origin.stdout);
    // Both `https://host/owner/name` and `git@host:owner/name`.
    let path = origin
        .split_once("://")
        .map_or(origin.split_once(':'), |(_, rest)| rest.split_once('/'))?
        .1;
    config.repository().ok()?.targets_only_for_ci(path.split('/').next()?)
}

fn outdated_workflow(flows: &Flows, dir: &Path) -> Option<Diagnostic> {
    let file = harness_config::File::read(&dir.join(workflow::PATH));
    let heading = file.text().ok()?.lines().next()?;
    (heading.contains(workflow::HEADING) && !heading.contains(&workflow::fingerprint(flows))).then(
        || {
            Diagnostic::warning(
                "outdated-workflow",
                "the rules have changed which events they need",
            )
            .at(&file.start())
            .help("run `harness init --force`")
        },
    )
}
