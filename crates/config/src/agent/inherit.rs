//! One tree from a harness file, its bases, its namesakes in lower layers and a forge's overlay.

use harness_model::ForgeKind;

use super::file::{HarnessFile, Text};
use crate::layer::normalize;
use crate::yaml::{Node, Value};
use crate::{Config, Diagnostics, File};

pub const MAX_BASES: usize = 5;

/// Lists that a later file adds to. Any other list is replaced.
const APPENDED: [&str; 7] =
    ["guidance", "host_files", "plugins", "profiles", "providers", "skills", "sub_agents"];

/// The files that make up a harness, the weakest first.
pub(super) struct Chain {
    links: Vec<(Node, Vec<Text>)>,
}

impl Chain {
    pub(super) fn read(config: &Config, path: &str, problems: &mut Diagnostics) -> Self {
        let mut chain = Self { links: Vec::new() };
        chain.add(config, &mut vec![path.to_owned()], problems);
        chain
    }

    /// Adds every layer's file for the last of `children`, which are paths with no extension.
    fn add(&mut self, config: &Config, children: &mut Vec<String>, problems: &mut Diagnostics) {
        let path = children.last().cloned().unwrap_or_default();
        for file in config.yaml_files(&path) {
            let Some(node) = problems.take(Node::parse(&file)) else { continue };
            let Some(keys) = node.salvage::<HarnessFile>(problems) else { continue };
            for overlay in keys.forge.values() {
                let Some(inner) = overlay.salvage::<HarnessFile>(problems) else { continue };
                if inner.base.is_some() || !inner.forge.is_empty() || inner.trigger.is_some() {
                    let message = "`base`, `forge` and `trigger` cannot differ by forge";
                    problems.push(overlay.error("misplaced-key", message).help("move it up"));
                }
            }
            if keys.role.is_some() && keys.agent.is_some() && children.len() == 1 {
                // It is a whole agent, and has nothing to do with its namesake.
                self.links.clear();
            }
            if let Some(base) = &keys.base
                && let Some(parent) = problems.take(base_path(config, &file, base, children))
                && parent != path
            {
                children.push(parent);
                self.add(config, children, problems);
                children.pop();
            }
            self.links.push((node, keys.replace));
        }
    }

    /// `None` if no file could be read.
    pub(super) fn merge(self, forge: ForgeKind, problems: &mut Diagnostics) -> Option<Node> {
        let mut merged = Node { value: Value::Null, place: self.links.last()?.0.place.clone() };
        for (index, (node, replaced)) in self.links.into_iter().enumerate() {
            if index == 0 {
                problems.extend(blank_grants(&node));
            }
            apply(&mut merged, node, &replaced, problems);
        }
        let key = format!("{forge:?}").to_lowercase();
        if let Some(overlay) = merged.remove("forge").and_then(|mut all| all.remove(&key)) {
            let replaced = overlay.salvage::<HarnessFile>(problems).unwrap_or_default().replace;
            apply(&mut merged, overlay, &replaced, problems);
        }
        Some(merged)
    }
}

fn base_path(
    config: &Config,
    child: &File,
    base: &Text,
    children: &[String],
) -> Result<String, crate::Diagnostic> {
    let folder = child.path().rsplit_once('/').map_or("", |(folder, _)| folder);
    let found = normalize(&format!("{folder}/{}", base.trim()));
    let stem =
        found.as_deref().and_then(|path| path.strip_suffix(".yaml").or(path.strip_suffix(".yml")));
    let Some(path) = stem.map(str::to_owned).filter(|stem| !config.yaml_files(stem).is_empty())
    else {
        let siblings = config.files_in(folder);
        let names = siblings.iter().map(|file| &file.path()[folder.len() + 1..]);
        let message = format!("there is no `{}` beside this file", base.value);
        return Err(base.error("missing-file", message).suggest(base, names));
    };
    if children.last() != Some(&path) && children.contains(&path) {
        let message = format!("bases form a cycle: {} -> {path}", children.join(" -> "));
        return Err(base.error("cycle", message).help("remove one `base`"));
    }
    if children.len() > MAX_BASES {
        let message = format!("more than {MAX_BASES} levels of `base`");
        return Err(base.error("too-deep", message).help("fold some of the files together"));
    }
    Ok(path)
}

/// A blank value removes what was inherited, so with nothing to inherit it is a mistake.
fn blank_grants(node: &Node) -> impl Iterator<Item = crate::Diagnostic> {
    let entries = node.get("grant").map_or(&[][..], Node::entries).iter();
    entries.filter(|(_, value)| matches!(value.value, Value::Null)).map(|(key, _)| {
        key.error("invalid-value", "a blank value grants nothing")
            .help(format!("write `{}: {{}}` to grant it with the default limits", key.value))
    })
}

fn apply(merged: &mut Node, mut later: Node, replaced: &[Text], problems: &mut Diagnostics) {
    for key in replaced {
        if merged.remove(key).is_none() && later.get(key).is_none() {
            let known = merged.entries().iter().map(|(name, _)| &name.value);
            let message = format!("there is no `{}` to replace", key.value);
            problems.push(key.error("unknown-key", message).suggest(key, known));
        }
    }
    later.remove("base");
    later.remove("replace");
    if !matches!(later.value, Value::Null) {
        merge(merged, later, &[]);
    }
}

/// `path` holds the keys that lead to these nodes.
pub fn merge(earlier: &mut Node, later: Node, path: &[&str]) {
    let appended = matches!(path, [key] | ["openshell", key] | ["forge", _, key] | ["forge", _, "openshell", key]
        if APPENDED.contains(key));
    match (&mut earlier.value, later.value) {
        (Value::List(items), Value::List(more)) if appended => items.extend(more),
        (Value::Map(entries), Value::Map(more)) => {
            if path.last() == Some(&"validation_loop") {
                entries.retain(|(name, _)| name.value == "preflight_check");
            }
            for (key, value) in more {
                let index = entries.iter().position(|(name, _)| name.value == key.value);
                // Inside an overlay, a blank value has yet to meet what it removes.
                let removes =
                    matches!(value.value, Value::Null) && !matches!(path, ["forge", _, ..]);
                match index {
                    Some(index) if removes => drop(entries.remove(index)),
                    None if removes => {}
                    _ => {
                        let index = index.unwrap_or_else(|| {
                            let blank = Node { value: Value::Null, place: value.place.clone() };
                            entries.push((key.clone(), blank));
                            entries.len() - 1
                        });
                        merge(&mut entries[index].1, value, &[path, &[key.as_str()]].concat());
                    }
                }
            }
            earlier.place = later.place;
        }
        (_, value @ Value::Map(_)) => {
            earlier.value = Value::Map(Vec::new());
            merge(earlier, Node { value, place: later.place }, path);
        }
        (_, value) => *earlier = Node { value, place: later.place },
    }
}
