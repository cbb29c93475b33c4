//! The client's requests and the fake's replies, against GitHub's OpenAPI description.

use std::collections::{BTreeSet, HashMap};

use jsonschema::Validator;
use serde_json::{Value, json};

/// GitHub may answer these on any route, and describes them on some.
const GENERAL_REFUSALS: [u64; 3] = [401, 403, 404];

/// The parameters of ours that may hold slashes.
const MULTI_SEGMENT: [&str; 3] = ["{path}", "/ref/{ref}", "/refs/{ref}"];

/// Schemas may refer to themselves, so anything goes below this depth.
const DEEPEST: usize = 10;

pub(crate) struct Description {
    whole: Value,
    /// What the server puts before the described paths.
    prefix: &'static str,
    validators: HashMap<String, Validator>,
    pub(crate) seen: BTreeSet<String>,
}

impl Description {
    pub(crate) fn new(whole: Value, prefix: &'static str) -> Self {
        Self { whole, prefix, validators: HashMap::new(), seen: BTreeSet::new() }
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"]
            .as_str()
            .map_or(node, |name| self.resolve(self.whole.pointer(&name[1..]).unwrap()))
    }

    /// OpenAPI 3.0's dialect as plain JSON Schema. A closed schema takes no undescribed field.
    fn plain(&self, node: &Value, closed: bool, depth: usize) -> Value {
        let mut schema = json!({});
        if depth == DEEPEST {
            return schema;
        }
        let below = |node| self.plain(node, closed, depth + 1);
        let node = self.resolve(node);
        for (key, value) in node.as_object().into_iter().flatten() {
            schema[key] = match (key.as_str(), value) {
                ("properties", Value::Object(all)) => {
                    all.iter().map(|(k, v)| (k, below(v))).collect()
                }
                ("oneOf" | "anyOf" | "allOf", Value::Array(all)) => all.iter().map(below).collect(),
                ("items" | "additionalProperties", Value::Object(_)) => below(value),
                ("example" | "examples" | "format", _) => continue,
                _ => value.clone(),
            };
        }
        if closed && node.get("properties").is_some() && node.get("additionalProperties").is_none()
        {
            schema["additionalProperties"] = false.into();
        }
        if node["nullable"] == true { json!({"anyOf": [schema, {"type": "null"}]}) } else { schema }
    }

    /// The template with the most literal segments that fits a path.
    fn template(&self, method: &str, path: &str) -> Option<String> {
        let fits = |template: &&String| {
            let (wanted, given): (Vec<_>, Vec<_>) =
                (template.split('/').collect(), path.split('/').collect());
            let same_length = wanted.len() == given.len()
                || MULTI_SEGMENT.iter().any(|end| template.ends_with(end))
                    && wanted.len() < given.len();
            same_length
                && wanted
                    .iter()
                    .zip(given)
                    .all(|(wanted, given)| wanted.starts_with('{') || *wanted == given)
                && self.whole["paths"][template].get(method).is_some()
        };
        let templates = self.whole["paths"].as_object().unwrap().keys();
        templates.filter(fits).min_by_key(|template| template.matches('{').count()).cloned()
    }

    fn check(&mut self, name: String, schema: &Value, closed: bool, value: &Value) -> Vec<String> {
        if !self.validators.contains_key(&name) {
            let validator = jsonschema::draft7::new(&self.plain(schema, closed, 0)).unwrap();
            self.validators.insert(name.clone(), validator);
        }
        let errors = self.validators[&name].iter_errors(value);
        errors
            .map(|error| format!("{name} at {}: {}", error.instance_path(), error.masked()))
            .collect()
    }

    pub(crate) fn faults(&mut self, exchange: &Value) -> Vec<String> {
        let method = exchange["method"].as_str().unwrap().to_lowercase();
        let Some(path) = exchange["path"].as_str().unwrap().strip_prefix(self.prefix) else {
            return Vec::new();
        };
        let Some(template) = self.template(&method, path) else {
            return vec![format!("{method} {path} is not described")];
        };
        let (name, operation) =
            (format!("{method} {template}"), self.whole["paths"][&template][&method].clone());
        self.seen.insert(name.clone());

        let parameters =
            operation["parameters"].as_array().into_iter().flatten().map(|it| self.resolve(it));
        let in_query = parameters
            .filter(|it| it["in"] == "query")
            .map(|it| (it["name"].as_str().unwrap(), it["schema"].clone()));
        let query = json!({"properties": in_query.collect::<Value>()});
        let typed = |(name, value): (&String, &Value)| {
            let text = value.as_str().unwrap();
            let typed = match self.resolve(&query["properties"][name])["type"].as_str() {
                Some("integer") => text.parse::<u64>().map_or(value.clone(), Value::from),
                Some("array") => text.split(',').collect(),
                _ => value.clone(),
            };
            (name.clone(), typed)
        };
        let given: Value = exchange["query"].as_object().unwrap().iter().map(typed).collect();
        let mut faults = self.check(format!("{name} query"), &query, true, &given);

        let body = &operation["requestBody"]["content"]["application/json"]["schema"];
        match (body.is_null(), exchange["body"].is_null()) {
            (true, false) => faults.push(format!("{name} takes no body")),
            (false, false) => {
                faults.extend(self.check(format!("{name} body"), body, true, &exchange["body"]))
            }
            (_, true) if operation["requestBody"]["required"] == true => {
                faults.push(format!("{name} needs a body"))
            }
            (_, true) => {}
        }

        let status = exchange["status"].as_u64().unwrap();
        let response = self.resolve(&operation["responses"][status.to_string()]).clone();
        if response.is_null() && !GENERAL_REFUSALS.contains(&status) {
            faults.push(format!("{name} never answers {status}"));
        }
        let reply = &response["content"]["application/json"]["schema"];
        faults.extend(self.check(format!("{name} {status}"), reply, false, &exchange["reply"]));
        faults
    }
}

#[test]
fn all_traffic_agrees_with_githubs_description() {
    let whole =
        serde_json::from_slice(&std::fs::read(crate::tool("github/api.github.com.json")).unwrap());
    let mut description = Description::new(whole.unwrap(), "/api/v3");
    let faults: BTreeSet<_> = super::TRAFFIC.iter().flat_map(|it| description.faults(it)).collect();
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(
        description.seen.len() >= 61,
        "only {} operations: {:#?}",
        description.seen.len(),
        description.seen
    );

    let wrong = json!({
        "method": "POST", "path": "/api/v3/repos/a/b/issues/1/comments", "query": {"sort": "new"},
        "body": {"body": "Hi", "text": "Hi"}, "status": 201, "reply": [],
    });
    assert_eq!(description.faults(&wrong).len(), 3);
}
