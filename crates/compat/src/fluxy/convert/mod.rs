//! Fluxy: `.fluxy/workflow.yaml`, as the flow `fluxy`.

mod browser;

use harness_config::yaml::{self, Located, Node, OneOrMany};
use harness_config::{Diagnostics, Layer};
use harness_model::text::shell_word;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::tree::{Text, at, differs, list, set, text};

pub(super) const WORKFLOW: &str = "workflow.yaml";
const AUTHOR: &str = "fluxy-implement";
const MAX_REVIEWERS: u8 = 10;

#[derive(Deserialize)]
struct Workflow {
    name: Option<Node>,
    version: Option<Text>,
    #[serde(default)]
    defaults: Defaults,
    steps: Located<Vec<Step>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Defaults {
    model: Option<Node>,
    max_retries: Option<u8>,
    #[serde(rename = "retry_delay")]
    _retry_delay: Option<Delay>,
    circuit_breaker: Option<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Delay {
    Exponential,
}

#[derive(Deserialize)]
struct Step {
    id: Text,
    block: Located<Block>,
    #[serde(default)]
    depends_on: OneOrMany<Text>,
    params: Option<Node>,
    #[serde(default)]
    retry: Retry,
    max_retries: Option<u8>,
    #[serde(rename = "retry_delay")]
    _retry_delay: Option<Delay>,
    timeout: Option<Located<f64>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Block {
    PromptInput,
    ClaudeImplement,
    ClaudeReview,
    RunCommands,
    PlaywrightTest,
    Screenshot,
    GitPr,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Retry {
    max_attempts: Option<u8>,
    on_failure: OnFailure,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnFailure {
    #[default]
    Iterate,
    Skip,
    Fail,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Implement {
    model: Option<Node>,
    system_prompt: String,
    files_context: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Review {
    model: Option<Node>,
    reviewers: Option<Located<u8>>,
    focus: OneOrMany<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Commands {
    commands: Vec<String>,
    fail_fast: Option<bool>,
    parallel: bool,
}

impl Commands {
    fn lines(self, id: &str) -> Vec<String> {
        if !self.parallel && self.fail_fast != Some(false) {
            return self.commands;
        }
        let pause = if self.parallel { "" } else { "; wait" };
        let start = |(index, line): (usize, &String)| {
            format!("start command-{index:03} {}{pause}\n", shell_word(line))
        };
        let starts: String = self.commands.iter().enumerate().map(start).collect();
        vec![format!("# {}\n{}{starts}report", id.escape_debug(), include_str!("commands.sh"))]
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pull {
    title_prefix: Option<String>,
    draft: bool,
    #[serde(rename = "include_screenshots")]
    _include_screenshots: bool,
    #[serde(rename = "include_review_summary")]
    _include_review_summary: bool,
}

pub(super) fn recognises(layer: &Layer) -> bool {
    let node = layer.file(WORKFLOW).and_then(|file| Node::parse(&file).ok());
    node.is_some_and(|node| node.get("steps").is_some())
}

pub(super) fn convert(mut layer: Layer) -> Result<Layer, Diagnostics> {
    let Some(file) = layer.file(WORKFLOW) else { return Ok(layer) };
    let (workflow, top): (Workflow, _) = (yaml::parse(&file)?, file.start());
    let mut reader = Reader { all: &workflow.steps, found: Default::default(), pull: json!({}) };
    reader.found.take(yaml::check_version(workflow.version.as_ref()));
    let mut steps: Vec<Node> =
        workflow.steps.iter().flat_map(|step| reader.step(step, &workflow.defaults)).collect();
    let has = |block| workflow.steps.iter().any(|step| *step.block == block);
    if has(Block::ClaudeImplement) && !has(Block::GitPr) {
        let (place, all) =
            (&workflow.steps.place, Vec::from_iter(workflow.steps.iter().flat_map(ids)));
        let keep =
            json!({"id": "keep-branch", "depends_on": all, "open_pr": true, "local_only": true});
        steps.push(at(place, keep));
        let what = "with no `git-pr`, the work is left on a new branch of your checkout";
        reader.found.push(differs(place, what, "run `harness run fluxy` with no target"));
    }
    let Reader { found, pull, .. } = reader;
    found.clone().or(())?;
    found.into_iter().for_each(|note| layer.note(note));

    let breaker = workflow.defaults.circuit_breaker.unwrap_or(15);
    let mut flow = at(&top, json!({"circuit_breaker": breaker}));
    set(&mut flow, "description", workflow.name);
    set(&mut flow, "run", list(&workflow.steps.place, steps));
    let (mut flows, mut ours) = (at(&top, json!({})), at(&top, json!({})));
    set(&mut flows, "fluxy", flow);
    set(&mut ours, "flows", flows);
    layer.add("flows.yml", ours.into());
    let author = json!({"base": "code.yaml", "settings": pull});
    layer.add(&format!("harness/{AUTHOR}.yaml"), at(&top, author).into());
    Ok(layer)
}

struct Reader<'a> {
    all: &'a [Step],
    found: Diagnostics,
    /// What `git-pr` asks of the agent that opens the pull request.
    pull: Json,
}

impl Reader<'_> {
    fn step(&mut self, step: &Step, defaults: &Defaults) -> Vec<Node> {
        let place = &step.id.place;
        let mut params = step.params.clone().unwrap_or_else(|| at(place, json!({})));
        let inner = params.remove("timeout").and_then(|node| self.found.take(node.to()));
        let thinks = matches!(*step.block, Block::ClaudeImplement | Block::ClaudeReview);
        let usual =
            Located { value: if thinks { 600_000.0 } else { 300_000.0 }, place: place.clone() };
        let timeout = step.timeout.clone().or(inner).unwrap_or(usual);

        let allowed = step.max_retries.or(defaults.max_retries).unwrap_or(3);
        let retries = step.retry.max_attempts.map_or(allowed, |tries| tries.saturating_sub(1));
        let judges =
            matches!(*step.block, Block::ClaudeReview | Block::RunCommands | Block::PlaywrightTest);
        let (on_failure, retries) = match step.retry.on_failure {
            OnFailure::Iterate if judges && self.follows_code(step) => ("iterate", retries),
            OnFailure::Iterate => ("fail", retries),
            OnFailure::Skip => ("skip", 0),
            OnFailure::Fail => ("fail", 0),
        };
        let actions = self.actions(step, &params);
        let actions = self.found.take(actions).unwrap_or_default();
        let parents = self.parents(step);
        let finish = |(mut ours, id): (Node, String)| {
            set(&mut ours, "id", at(place, id.into()));
            set(&mut ours, "depends_on", list(place, parents.clone()));
            set(&mut ours, "on_failure", at(place, on_failure.into()));
            set(&mut ours, "retries", at(place, retries.into()));
            set(&mut ours, "timeout_minutes", at(&timeout.place, json!(timeout.value / 60_000.0)));
            if thinks && ours.get("model").is_none() {
                set(&mut ours, "model", defaults.model.clone());
            }
            ours
        };
        actions.into_iter().zip(ids(step)).map(finish).collect()
    }

    /// One for each of the step's [`ids`].
    fn actions(&mut self, step: &Step, params: &Node) -> Result<Vec<Node>, Diagnostics> {
        let place = &step.block.place;
        let with_model = |keys, model: &Option<Node>| {
            let mut ours = at(place, keys);
            set(&mut ours, "model", model.clone());
            ours
        };
        let param = |block, key| {
            let mut steps = self.all.iter().filter(|step| *step.block == block);
            steps.find_map(|step| step.params.as_ref()?.get(key).cloned())
        };
        let server = param(Block::PlaywrightTest, "start_server").and_then(|line| line.to().ok());
        let shown = param(Block::GitPr, "include_screenshots").and_then(|flag| flag.to().ok());
        let browse = |script: String| {
            let aside =
                if shown == Some(false) { "HARNESS_PICTURES_DIR=$(mktemp -d)\n" } else { "" };
            vec![at(
                place,
                json!({"commands": format!("# {}\n{aside}{script}", step.id.escape_debug())}),
            )]
        };
        Ok(match *step.block {
            Block::PromptInput => Vec::new(),
            Block::ClaudeImplement => {
                let Implement { model, system_prompt: mut words, files_context } = params.to()?;
                if !files_context.is_empty() {
                    words += &format!("\n\nRead these first: {}", files_context.join(", "));
                }
                let words = Some(words.trim()).filter(|words| !words.is_empty());
                vec![with_model(json!({"agent": AUTHOR, "instruction": words}), &model)]
            }
            Block::ClaudeReview => {
                let Review { model, reviewers, focus } = params.to()?;
                if let Some(count) = reviewers.filter(|n| !(1..=MAX_REVIEWERS).contains(n)) {
                    let problem = count.error("invalid-value", "this value is out of range");
                    return Err(problem.help(format!("give from 1 to {MAX_REVIEWERS}")).into());
                }
                let focus = Some(focus.0.join(", ")).filter(|focus| !focus.is_empty());
                let words =
                    format!("Your concern is {}.", focus.as_deref().unwrap_or("code-quality"));
                let quote = param(Block::GitPr, "include_review_summary");
                let keys = json!({
                    "prompt": "agents/implement/review.md", "instruction": words, "expect": "approve",
                    "quote": quote.and_then(|flag| flag.to().ok()).unwrap_or(true),
                });
                vec![with_model(keys, &model); ids(step).len()]
            }
            Block::RunCommands => {
                let lines = params.to::<Commands>()?.lines(&step.id);
                vec![at(place, json!({"commands": lines}))]
            }
            Block::PlaywrightTest => browse(browser::playwright(params, &mut self.found)?),
            Block::Screenshot => browse(browser::screenshot(params, server, &mut self.found)?),
            Block::GitPr => {
                let Pull { title_prefix, draft, .. } = params.to()?;
                let prefix = title_prefix.unwrap_or_else(|| "[Fluxy]".into());
                self.pull = json!({"title_prefix": prefix, "draft": draft});
                vec![at(place, json!({"open_pr": true}))]
            }
        })
    }

    fn named(&self, id: &Text) -> Option<&Step> {
        self.all.iter().find(|step| step.id.value == id.value)
    }

    /// Only the steps that lead to the pull request see the commits, so it waits for them all.
    fn parents(&self, step: &Step) -> Vec<Node> {
        let known = |id: &Text| match self.named(id) {
            Some(parent) => {
                ids(parent).into_iter().map(|name| at(&id.place, name.into())).collect()
            }
            None => vec![text(id)],
        };
        let others = self.all.iter().filter(|other| *other.block != Block::GitPr);
        let others = others.filter(|_| *step.block == Block::GitPr).map(|other| &other.id);
        step.depends_on.0.iter().chain(others).flat_map(known).collect()
    }

    fn follows_code(&self, step: &Step) -> bool {
        let (mut open, mut seen) = (vec![step], Vec::new());
        while let Some(step) = open.pop() {
            if *step.block == Block::ClaudeImplement {
                return true;
            }
            if !seen.contains(&&step.id.value) {
                seen.push(&step.id.value);
                open.extend(step.depends_on.0.iter().filter_map(|id| self.named(id)));
            }
        }
        false
    }
}

/// The steps that one of Fluxy's becomes: none for the prompt, and one for each reviewer.
fn ids(step: &Step) -> Vec<String> {
    let reviewers = || step.params.as_ref()?.get("reviewers")?.to::<u8>().ok();
    match (*step.block, reviewers()) {
        (Block::PromptInput, _) => Vec::new(),
        (Block::ClaudeReview, Some(count @ 2..)) => {
            (1..=count).map(|number| format!("{}-{number}", step.id.value)).collect()
        }
        _ => vec![step.id.value.clone()],
    }
}
