//! llm-augmented-workflows: `.github/llmaw/flows.yml`. Most of its keys are ours too.

use serde::Deserialize;
use serde_json::json;

use super::Format;
use super::tree::{Text, at, differs, list, quoted, set, text, unsupported};
use crate::yaml::{self, Entries, Located, Node, OneOrMany, Value};
use crate::{Config, Diagnostic, Diagnostics, Layer};

pub(super) const FORMAT: Format = Format { folder: Some(FOLDER), recognises: |_| false, convert };

const FOLDER: &str = ".github/llmaw";
const EVENTS: [&str; 4] =
    ["issues", "pull_request", "issue_comment", "pull_request_review_comment"];
const MAX_ITERATIONS: u8 = 30;
const STOP_LABEL: &str = "llmaw:needs-human";
/// Variables that a script would silently find empty.
const ABSENT: [&str; 4] = ["LLMAW_TOOLING_ROOT", "COMMENT_AUTHOR", "COMMENT_BODY", "COMMENT_TYPE"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct FlowsFile {
    defaults: Defaults,
    labels: Option<Node>,
    tracker: Tracker,
    flows: Entries<Flow>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Defaults {
    model: Option<Node>,
    agents_repository: Option<Text>,
    timeout_minutes: Option<Node>,
    execution: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tracker {
    kind: Option<Located<TrackerKind>>,
    #[serde(rename = "state_dir")]
    _state_dir: String,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum TrackerKind {
    GitHub,
    Local,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Flow {
    description: Option<Node>,
    execution: Option<Text>,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    id: Text,
    when: Option<Node>,
    /// Ours, for a rule that people without write access should start.
    permission: Option<Node>,
    run: Located<OneOrMany<Node>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ask {
    #[serde(alias = "path", alias = "ref")]
    name: Option<Text>,
    model: Option<Node>,
    agents_repository: Option<Text>,
    timeout_minutes: Option<Node>,
}

fn convert(mut layer: Layer) -> Result<Layer, Diagnostics> {
    let Some(file) = layer.file("flows.yml") else { return Ok(layer) };
    let (keys, top): (FlowsFile, _) = (yaml::parse(&file)?, file.start());
    let mut reader = Reader { layer: &layer, defaults: &keys.defaults, found: Default::default() };
    let mut flows = at(&top, json!({}));
    // This file is a repository's whole routing.
    for stock in Config::stock().yaml_files("flows") {
        for (name, _) in Node::parse(&stock)?.get("flows").map_or(&[][..], Node::entries) {
            set(&mut flows, name, at(&top, json!({"enabled": false})));
        }
    }
    for (_, flow) in &keys.flows.0 {
        for rule in &flow.rules {
            // A flow for each rule lets `harness run` force one, and the prefix is no agent's.
            let name = format!("rule-{}", rule.id.value);
            if flows.get(&name).is_some() {
                let problem = rule.id.error("duplicate", "an earlier rule has this id");
                reader.found.push(problem.help("choose another id"));
            }
            set(&mut flows, &name, reader.rule(flow, rule));
        }
    }
    let mut found = reader.found;
    found.extend(differences(&keys, &top));
    let notes = found.clone();
    found.or(())?;
    notes.into_iter().for_each(|note| layer.note(note));

    let mut defaults = at(&top, json!({"max_hand_offs": MAX_ITERATIONS}));
    set(&mut defaults, "model", keys.defaults.model);
    set(&mut defaults, "timeout_minutes", keys.defaults.timeout_minutes);
    let mut ours = at(&top, json!({}));
    set(&mut ours, "defaults", defaults);
    set(&mut ours, "labels", keys.labels);
    set(&mut ours, "flows", flows);
    layer.add("flows.yml", ours.into());
    let step = json!({"env": {"sandbox": {"OUTCOME_YAML": ""}}});
    layer.add("harness/_step.yaml", at(&top, step).into());
    if let Some(name) = &keys.defaults.agents_repository {
        let host = if name.contains("://") { "" } else { "https://github.com/" };
        let base = json!({"base": {"git": format!("{host}{}", name.trim())}});
        layer.add("config.yaml", at(&name.place, base).into());
    }
    Ok(layer)
}

fn differences(keys: &FlowsFile, top: &crate::Place) -> Vec<Diagnostic> {
    let local = keys.tracker.kind.iter().filter(|kind| kind.value == TrackerKind::Local);
    let local = local.map(|kind| {
        let remedy = "name an item of a local forge as the target; see docs/local-forge.md";
        differs(&kind.place, "the files under `state_dir` are not read", remedy)
    });
    let gate = "a rule starts only for someone with write access, and never on a fork";
    local.chain([differs(top, gate, "add `permission: triage`, or lower, to a rule")]).collect()
}

struct Reader<'a> {
    layer: &'a Layer,
    defaults: &'a Defaults,
    found: Diagnostics,
}

impl Reader<'_> {
    fn rule(&mut self, flow: &Flow, rule: &Rule) -> Node {
        let place = &rule.id.place;
        let execution = flow.execution.as_ref().or(self.defaults.execution.as_ref());
        let mut when = rule.when.clone().unwrap_or_else(|| at(place, json!({})));
        if when.get("event").is_none() {
            set(&mut when, "event", at(place, json!(EVENTS)));
        }
        let label = when.get("label").and_then(|label| label.to::<String>().ok());
        let continuous = execution.is_some_and(|mode| mode.eq_ignore_ascii_case("continuous"));
        if continuous && label.as_ref().is_some_and(|label| label != STOP_LABEL) {
            set(&mut when, "lacks_labels", at(place, json!(STOP_LABEL)));
        }
        let mut ours = at(place, json!({"id": rule.id.value}));
        set(&mut ours, "when", when);
        set(&mut ours, "permission", rule.permission.clone());
        let steps = rule.run.0.iter().filter_map(|step| {
            let step = self.step(step, label.as_deref().unwrap_or_default());
            self.found.take(step)
        });
        let mut whole = at(place, json!({"execution": "event-driven"}));
        set(&mut whole, "run", list(&rule.run.place, steps));
        set(&mut whole, "execution", execution.map(text));
        set(&mut whole, "description", flow.description.clone());
        set(&mut whole, "rules", list(place, [ours]));
        whole
    }

    fn step(&mut self, step: &Node, label: &str) -> Result<Node, Diagnostics> {
        const KINDS: [&str; 5] = ["labels", "shell", "skill", "prompt", "on_outcome"];
        let [(kind, value)] = step.entries() else {
            let problem = step.error("invalid-value", "a step has exactly one key");
            return Err(problem.suggest("", KINDS).into());
        };
        match kind.as_str() {
            "labels" | "on_outcome" => Ok(step.clone()),
            "shell" => self.shell(value, label),
            "skill" | "prompt" => self.ask(kind, value),
            other => {
                let problem = kind.error("unknown-key", format!("unknown key `{other}`"));
                Err(problem.suggest(other, KINDS).into())
            }
        }
    }

    fn ask(&mut self, kind: &Text, value: &Node) -> Result<Node, Diagnostics> {
        let keys = match value.value {
            Value::Map(_) => value.to()?,
            _ => Ask { name: Some(value.to()?), ..Ask::default() },
        };
        let name = keys.name.ok_or_else(|| {
            value.error("missing-key", "the key `name` is missing").help("add `name:`")
        })?;
        let shared = self.defaults.agents_repository.as_ref();
        let differing = |own: &Text| shared.is_none_or(|shared| shared.value != own.value);
        if let Some(own) = keys.agents_repository.filter(differing) {
            let remedy = "name one repository under `defaults`, or copy the skill to skills/ here";
            return Err(unsupported(&own.place, "a step's own `agents_repository`", remedy).into());
        }
        let is_skill = kind.value == "skill";
        let page = format!("skills/{}/SKILL.md", name.value);
        if is_skill && shared.is_none() && self.layer.file(&page).is_none() {
            let remedy = "set `defaults.agents_repository` and run `harness lock`, or add it here";
            self.found.push(differs(&name.place, "there is no default skills repository", remedy));
        }
        self.found.push(differs(
            &kind.place.file.start(),
            "skills and prompts have no token and a read-only checkout, so they cannot write",
            "write through `on_outcome`, or make one an agent with a grant in .harness/",
        ));
        let source = if is_skill { name.value.clone() } else { self.inside(&name)? };
        let mut step = at(&name.place, json!({kind.as_str(): source}));
        set(&mut step, "model", keys.model);
        set(&mut step, "timeout_minutes", keys.timeout_minutes);
        Ok(step)
    }

    /// The script travels as text, so that only the default branch's copy can ever run.
    fn shell(&self, value: &Node, label: &str) -> Result<Node, Diagnostics> {
        let OneOrMany::<Text>(words) = value.to()?;
        let path = words.first().ok_or_else(|| {
            value.error("invalid-value", "this names no script").help("write a script's path")
        })?;
        let file = self.layer.file(&self.inside(path)?);
        let script = file.as_ref().map_or(Ok(""), |file| file.text())?;
        if let Some(name) = ABSENT.iter().find(|name| script.contains(**name)) {
            let remedy = "make the script one file, and read an event from $GITHUB_EVENT_PATH";
            return Err(unsupported(&path.place, &format!("the variable {name}"), remedy).into());
        }
        let words: Vec<String> = words.iter().map(|word| quoted(word)).collect();
        let line = format!(
            "# {}\nLABEL={} bash -c {} {}",
            path.escape_debug(),
            quoted(label),
            quoted(script),
            words.join(" ")
        );
        Ok(at(&value.place, json!({"commands": line, "host": true})))
    }

    /// A path from the top of the repository, as one within this folder.
    fn inside(&self, path: &Text) -> Result<String, Diagnostic> {
        let whole = crate::layer::normalize(path).unwrap_or_default();
        let inner = whole.strip_prefix(FOLDER).and_then(|rest| rest.strip_prefix('/'));
        let inner = inner.unwrap_or(&whole);
        self.layer.file(inner).map(|_| inner.to_owned()).ok_or_else(|| {
            path.error("missing-file", format!("there is no `{}` in {FOLDER}", path.value))
                .help(format!("move it below {FOLDER}, the only folder that is read"))
        })
    }
}
