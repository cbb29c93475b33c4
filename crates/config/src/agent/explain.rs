//! An agent's settings once every layer is merged, each with where it came from.

use harness_model::ForgeKind;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::inherit::Chain;
use super::runtime_config::markdown;
use crate::yaml::{Node, Value};
use crate::{Config, Diagnostics};

#[derive(Debug, Serialize)]
pub struct Explained {
    pub key: String,
    /// As it was written: no variable is read.
    pub value: Json,
    /// `file:line:column`, or `default`.
    pub origin: String,
    /// The file that the value names, from the last layer that has it.
    pub file: Option<String>,
}

impl Config {
    pub fn explain(&self, name: &str, forge: ForgeKind) -> Result<Vec<Explained>, Diagnostics> {
        let agent = self.agent_outline(name, forge)?;
        let mut problems = Diagnostics::default();
        let chain = Chain::read(self, &format!("harness/{name}"), &mut problems);
        let mut rows = Vec::new();
        if let Some(merged) = chain.merge(forge, &mut problems) {
            self.flatten("", &merged, &mut rows);
        }
        let repository = self.merged_repository(&mut problems);
        let prompt = rows.iter().find(|row| row.key == "agent").and_then(|row| row.file.clone());
        for (key, value) in [
            ("runtime", json!(agent.runtime)),
            ("model", json!(agent.runtime_config.model)),
            ("budget.max_turns", json!(agent.budget.max_turns)),
            ("budget.max_tokens", json!(agent.budget.max_tokens)),
            ("budget.max_cost_usd", json!(agent.budget.max_cost_usd)),
            ("timeout_minutes", json!(agent.timeout.as_secs_f64() / 60.0)),
            ("attempts", json!(agent.attempts)),
            ("readonly_repo", json!(agent.readonly_repo)),
        ] {
            if rows.iter().any(|row| row.key == key) {
                continue;
            }
            let shared = repository.as_ref().and_then(|node| node.get(key));
            let shared = shared.filter(|node| node.to::<Json>().is_ok_and(|set| set == value));
            let in_prompt = prompt.clone().filter(|_| key == "model" && !value.is_null());
            let origin = shared.map(|node| node.place.to_string()).or(in_prompt);
            let origin = origin.unwrap_or_else(|| "default".to_owned());
            rows.push(Explained { key: key.to_owned(), value, origin, file: None });
        }
        for (key, setting) in &agent.settings {
            let key = format!("settings.{key}");
            if !rows.iter().any(|row| row.key.starts_with(&key)) {
                let (value, origin) = (setting.value.clone(), setting.origin.clone());
                rows.push(Explained { key, value, origin, file: None });
            }
        }
        rows.sort_by(|a, b| a.key.cmp(&b.key));
        problems.or(rows)
    }

    /// A list gives one row for each entry, since each may come from another layer.
    fn flatten(&self, key: &str, node: &Node, rows: &mut Vec<Explained>) {
        match &node.value {
            Value::Map(entries) if !entries.is_empty() => {
                for (name, inner) in entries {
                    let path = format!("{key}.{}", name.value);
                    self.flatten(path.trim_start_matches('.'), inner, rows);
                }
            }
            // So may each file of a folder.
            Value::List(items)
                if !items.is_empty() && ["guidance", "sub_agents"].contains(&key) =>
            {
                for item in items {
                    let paths = Vec::from_iter(item.to().ok());
                    let files = markdown(self, &paths, &mut Diagnostics::default());
                    let labels = files.iter().map(|file| Some(file.label().to_owned()));
                    rows.extend(labels.map(|file| Explained { file, ..self.row(key, item) }));
                }
            }
            Value::List(items) if !items.is_empty() => {
                rows.extend(items.iter().map(|item| self.row(key, item)));
            }
            _ => rows.push(self.row(key, node)),
        }
    }

    fn row(&self, key: &str, node: &Node) -> Explained {
        let value: Json = node.to().unwrap_or_default();
        let named = |path: &str| self.file(path).or_else(|| self.file(&format!("{path}/SKILL.md")));
        let file = value.as_str().and_then(named).map(|file| file.label().to_owned());
        Explained { key: key.to_owned(), value, origin: node.place.to_string(), file }
    }
}
