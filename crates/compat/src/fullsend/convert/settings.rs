//! config.yaml, config.base.yaml and lock.yaml.

use std::collections::BTreeMap;

use harness_config::remote::{Pin, lies_below};
use harness_config::repository::Repository;
use harness_config::rules::agent_name;
use harness_config::yaml::{Node, Value};
use harness_config::{Diagnostic, Diagnostics, Place};
use harness_model::agent::RuntimeKind;

use super::{Text, Translator, each, items, map, says, set, text};

const STOCK: [&str; 7] = ["triage", "code", "fix", "review", "retro", "prioritize", "scribe"];
const ALWAYS_ALLOWED: [&str; 2] = [
    "https://raw.githubusercontent.com/fullsend-ai/fullsend/",
    "https://raw.githubusercontent.com/fullsend-ai/agents/",
];
/// The forge is the target's, and the workflow is ours.
const NOT_NEEDED: [&str; 3] = ["forge", "tracker", "dispatch"];
const WITHOUT_EFFECT: [(&str, &str); 2] = [
    ("inference", "set the provider's own variables in the job"),
    ("mint_url", "for an App's tokens, set HARNESS_APP_ID and HARNESS_APP_PRIVATE_KEY"),
];
/// What an entry of `agents` may say of its agent.
const OVERRIDES: [&str; 3] = ["model", "effort", "runtime"];

pub(super) struct Settings {
    /// Both files as one, less the keys that are taken out below.
    pub file: Option<Node>,
    pub as_written: serde_json::Value,
    allowed: Vec<String>,
    /// By name, each key from the last entry that sets it.
    agents: BTreeMap<String, Node>,
}

impl Default for Settings {
    fn default() -> Self {
        let allowed = ALWAYS_ALLOWED.map(str::to_owned).into();
        Self { file: None, as_written: serde_json::json!({}), allowed, agents: BTreeMap::new() }
    }
}

impl Settings {
    pub(super) fn sources(&self) -> BTreeMap<String, Text> {
        let enabled = self.agents.iter().filter(|(_, entry)| is_enabled(entry));
        let source = |entry: &Node| entry.get("source")?.to::<Text>().ok();
        enabled.filter_map(|(name, entry)| Some((name.clone(), source(entry)?))).collect()
    }

    pub(super) fn override_keys(&self, name: &str, node: &mut Node) {
        for key in OVERRIDES {
            if let Some(value) = self.agents.get(name).and_then(|entry| entry.get(key)) {
                set(node, key, value.clone());
            }
        }
    }

    pub(super) fn permit(&self, url: &str, at: &Place) -> Result<(), Diagnostic> {
        if lies_below(url, &self.allowed) {
            return Ok(());
        }
        Err(at
            .error("not-allowed", format!("config.yaml does not allow {url}"))
            .help("add its prefix to `allowed_remote_resources` there"))
    }
}

fn is_enabled(entry: &Node) -> bool {
    entry.get("enabled").is_none_or(|enabled| enabled.to::<bool>().is_ok_and(|on| on))
}

impl Translator<'_> {
    pub(super) fn read_settings(&mut self) {
        for file in ["config.base.yaml", "config.yaml"].iter().filter_map(|p| self.source.file(p)) {
            let Some(mut node) = self.faults.take(Node::parse(&file)) else { continue };
            if let Some(prefixes) = node.remove("allowed_remote_resources") {
                let listed = self.faults.take(prefixes.to::<Vec<String>>()).unwrap_or_default();
                if listed.is_empty() && matches!(prefixes.value, Value::List(_)) {
                    self.settings.allowed.clear();
                }
                self.settings.allowed.extend(listed);
            }
            items(node.remove("agents")).into_iter().for_each(|entry| self.register(entry));
            let defaults = node.remove("defaults").unwrap_or_else(|| map(&node.place));
            let earlier = self.settings.file.take().unwrap_or_else(|| map(&node.place));
            for (key, value) in defaults.entries().iter().chain(earlier.entries()) {
                if let (None, Value::Map(entries)) = (node.get(key).cloned(), &mut node.value) {
                    entries.push((key.clone(), value.clone()));
                } else if matches!(node.value, Value::Null) {
                    node.value = Value::Map(vec![(key.clone(), value.clone())]);
                }
            }
            self.settings.as_written = node.to().unwrap_or_default();
            self.settings.file = Some(node);
        }
        self.keep_faults();
        let Some(Ok(mut lock)) = self.source.file("lock.yaml").as_ref().map(Node::parse) else {
            return;
        };
        for entry in each(&mut lock, "harnesses.*.dependencies") {
            let [url, sha256] = ["url", "sha256"].map(|key| entry.get(key).map_or("", says));
            let pin = Pin { commit: None, sha256: sha256.to_owned() };
            self.remotes.add_pin(url, pin);
        }
    }

    fn register(&mut self, mut entry: Node) {
        if !matches!(entry.value, Value::Map(_)) {
            let source = entry.clone();
            entry = map(&source.place);
            set(&mut entry, "source", source);
        }
        let file = entry.get("source").and_then(|source| says(source).split('#').next());
        let stem = file.and_then(|path| std::path::Path::new(path).file_stem()?.to_str());
        let name = entry.get("name").map(says).or(stem).unwrap_or_default();
        let Some(name) = self.faults.take(agent_name(name, &entry.place)) else { return };
        if let (Some(role), None) = (entry.get("role"), entry.get("source")) {
            let problem = role.error("invalid-value", "this form of entry is obsolete");
            self.faults.push(problem.help("give `source`, or remove the entry"));
        }
        entry.get("enabled").inspect(|on| _ = self.faults.take(on.to::<bool>()));
        self.known_runtime(&mut entry);
        let is_same = |known: &&str| known.eq_ignore_ascii_case(&name);
        let known = self.settings.agents.keys().map(String::as_str).chain(STOCK).find(is_same);
        let name = known.unwrap_or(&name).to_owned();
        let mut merged = self.settings.agents.remove(&name).unwrap_or_else(|| map(&entry.place));
        for (key, value) in entry.entries() {
            let known = ["name", "source", "enabled"].into_iter().chain(OVERRIDES);
            if !known.clone().any(|name| name == key.value) {
                let message = format!("unknown key `{}`", key.value);
                let problem = Diagnostic::warning("unknown-key", message).at(&key.place);
                self.layer.note(problem.suggest(key, known.clone()));
            }
            set(&mut merged, key, value.clone());
        }
        self.settings.agents.insert(name, merged);
    }

    fn known_runtime(&mut self, node: &mut Node) {
        let Some(runtime) = node.get("runtime").cloned() else { return };
        match runtime.to::<RuntimeKind>() {
            Ok(RuntimeKind::Claude | RuntimeKind::Pi) => self.differs(
                &runtime.place,
                "the built-in runtime takes its place where this program is not installed",
                "install it on the runner, or remove the key",
            ),
            Ok(_) => {}
            Err(_) => {
                node.remove("runtime");
                self.differs(&runtime.place, "the built-in runtime takes its place", "remove it");
            }
        }
    }

    /// `own` names the agents that have a harness file.
    pub(super) fn write_settings<'a>(&mut self, own: impl Iterator<Item = &'a String>) {
        let Some(mut node) = self.settings.file.clone() else { return };
        let own: Vec<&str> = own.map(String::as_str).collect();
        NOT_NEEDED.iter().for_each(|key| drop(node.remove(key)));
        self.set_aside(&mut node, &WITHOUT_EFFECT);
        for (name, repository) in node.remove("repos").iter().flat_map(Node::entries) {
            if !is_enabled(repository) || repository.get("roles").is_some() {
                let problem = name.error("unenforceable", "one repository cannot be limited here");
                self.faults
                    .push(problem.help("set `kill_switch` or `roles` in its own config.yaml"));
            }
        }
        self.known_runtime(&mut node);
        self.roles(&mut node, &own);
        let mut switches = Vec::new();
        for (name, entry) in &self.settings.agents {
            let is_stock = STOCK.contains(&name.as_str());
            if let Some(off) = entry.get("enabled").filter(|_| !is_enabled(entry))
                && (is_stock || own.contains(&name.as_str()) || entry.get("source").is_none())
            {
                let switch = switches.push_mut(map(&entry.place));
                set(switch, "name", text(&entry.place, name));
                set(switch, "enabled", off.clone());
            }
            let mut keys = map(&entry.place);
            self.settings.override_keys(name, &mut keys);
            if is_stock && !keys.entries().is_empty() {
                self.layer.add(&format!("harness/{name}.yaml"), keys.into());
            }
        }
        let place = node.place.clone();
        set(&mut node, "agents", Node { value: Value::List(switches), place });
        // Our own reader reports the other faults.
        self.forgive::<Repository>(&mut node);
        self.layer.add("config.yaml", node.into());
        self.keep_faults();
    }

    /// fullsend's roles limit only its stock agents, and an empty list limits nothing.
    fn roles(&mut self, node: &mut Node, own: &[&str]) {
        let roles = items(node.remove("roles"));
        let Some(place) = roles.first().map(|role| role.place.clone()) else { return };
        let covered = roles.iter().flat_map(|role| match says(role) {
            "fullsend" => vec!["retro", "prioritize"],
            "coder" => vec!["code", "fix"],
            "fix" => Vec::new(),
            other => Vec::from_iter(STOCK.contains(&other).then_some(other)),
        });
        let names = covered.chain(own.iter().copied().filter(|name| !STOCK.contains(name)));
        let names = names.map(|name| text(&place, name)).collect();
        set(node, "roles", Node { value: Value::List(names), place });
    }

    fn keep_faults(&mut self) {
        let faults: Diagnostics = std::mem::take(&mut self.faults);
        self.layer.fail(faults);
    }
}
