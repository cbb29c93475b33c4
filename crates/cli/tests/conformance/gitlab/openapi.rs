//! The client's requests and the fake's replies, against GitLab's OpenAPI description.

use std::collections::BTreeSet;

use harness_testkit::Output;
use serde_json::{Value, json};

const TO_JSON: &str = "import gzip, json, sys, ruamel.yaml
json.dump(ruamel.yaml.YAML(typ='safe').load(gzip.open(sys.argv[1])), sys.stdout, default=str)";

/// The description leaves these out. They follow GitLab's written API reference.
const UNDESCRIBED: [&str; 8] = [
    "discussions",
    "labels",
    "milestones",
    "notes",
    "push_rule",
    "resource_label_events",
    "resource_state_events",
    "users",
];

/// Where the description is at fault: it leaves out these lists' paging and most of a user, and
/// shows the upload that GitLab's own front end makes of a new file in place of the client's form.
const MISDESCRIBED: [&str; 5] = [
    "/closed_by takes no per_page",
    "/related_merge_requests takes no per_page",
    "get /api/v4/user never answers with",
    "post /api/v4/projects/{id}/repository/files/",
    "put /api/v4/projects/{id}/repository/files/",
];

struct Description {
    whole: Value,
    seen: BTreeSet<String>,
}

impl Description {
    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"]
            .as_str()
            .map_or(node, |name| self.resolve(self.whole.pointer(&name[1..]).unwrap()))
    }

    fn operation(&self, method: &str, path: &str) -> Option<(&String, &Value)> {
        let fits = |template: &str| {
            template.split('/').count() == path.split('/').count()
                && template
                    .split('/')
                    .zip(path.split('/'))
                    .all(|(a, b)| a.starts_with('{') || a == b)
        };
        let paths = self.whole["paths"].as_object().unwrap().iter().filter(|(it, _)| fits(it));
        let operations = paths.filter_map(|(template, all)| Some((template, all.get(method)?)));
        operations.min_by_key(|(template, _)| template.matches('{').count())
    }

    /// Whether a form's text is a value of the schema.
    fn takes(&self, schema: &Value, text: &str) -> bool {
        let schema = self.resolve(schema);
        schema["enum"].as_array().is_none_or(|words| words.iter().any(|word| word == text))
            && match schema["type"].as_str() {
                Some("integer") => text.parse::<i64>().is_ok(),
                Some("boolean") => text.parse::<bool>().is_ok(),
                Some("array") => self.takes(&schema["items"], text),
                _ => true,
            }
    }

    fn faults(&mut self, exchange: &Value) -> Vec<String> {
        let (method, path) = (
            exchange["method"].as_str().unwrap().to_lowercase(),
            exchange["path"].as_str().unwrap(),
        );
        let Some((template, operation)) = self.operation(&method, path) else {
            let excused =
                !path.starts_with("/api/") || path.split('/').any(|it| UNDESCRIBED.contains(&it));
            return Vec::from_iter((!excused).then(|| format!("{method} {path} is not described")));
        };
        let name = format!("{method} {template}");
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let in_query: Vec<_> = parameters.filter(|it| it["in"] == "query").collect();
        let content = self.resolve(&operation["requestBody"])["content"].as_object();
        let body = content.and_then(|all| all.values().next()).unwrap_or(&Value::Null);
        let body = self.resolve(&body["schema"]);

        let query = exchange["query"].as_object().unwrap().iter().map(|(k, v)| (k.as_str(), v));
        let form =
            exchange["form"].as_array().unwrap().iter().map(|it| (it[0].as_str().unwrap(), &it[1]));
        let given: Vec<_> =
            query.chain(form).map(|(k, v)| (k.split('[').next().unwrap(), v)).collect();
        let mut faults = Vec::new();
        for (key, value) in &given {
            let described = in_query.iter().find(|it| it["name"] == *key).map(|it| &it["schema"]);
            match described.or(body["properties"].get(key)) {
                Some(schema) if self.takes(schema, value.as_str().unwrap()) => {}
                Some(_) => faults.push(format!("{name}: {key} cannot be {value}")),
                None => faults.push(format!("{name} takes no {key}")),
            }
        }
        let needed = in_query.iter().filter(|it| it["required"] == true).map(|it| &it["name"]);
        for key in needed.chain(body["required"].as_array().into_iter().flatten()) {
            if given.iter().all(|(given, _)| key != given) {
                faults.push(format!("{name} needs {key}"));
            }
        }

        // The description's types are too loose to hold a reply to, but its names are not.
        let reply = &operation["responses"][exchange["status"].to_string()]["content"];
        let schema = self.resolve(&reply["application/json"]["schema"]);
        let fields = &self.resolve(schema.get("items").unwrap_or(schema))["properties"];
        let shown = exchange["reply"].get(0).unwrap_or(&exchange["reply"]).as_object();
        let unknown = shown
            .into_iter()
            .flatten()
            .filter(|(key, _)| fields.is_object() && fields.get(key).is_none());
        faults.extend(unknown.map(|(key, _)| format!("{name} never answers with {key}")));
        self.seen.insert(name);
        faults
    }
}

#[test]
fn all_traffic_agrees_with_gitlabs_description() {
    let Some(spec) = crate::spec("gitlab.yaml.gz", "GitLab's requests and replies") else { return };
    let world = crate::world();
    let mut python = world.program(crate::tool("gitlab/env/bin/python"));
    let whole = Output::of(python.args(["-c", TO_JSON]).arg(spec));
    let mut description = Description { whole: whole.ok().json(), seen: BTreeSet::new() };
    let traffic = crate::contract_traffic("contract::gitlab");
    let mut faults: BTreeSet<_> = traffic.iter().flat_map(|it| description.faults(it)).collect();
    faults.retain(|fault| MISDESCRIBED.iter().all(|known| !fault.contains(known)));
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(description.seen.len() >= 38, "only {:#?}", description.seen);

    let wrong = json!({
        "method": "POST", "path": "/api/v4/projects/1/issues", "query": {}, "status": 201,
        "form": [["body", "Hi"], ["confidential", "maybe"]], "reply": {"number": 1},
    });
    assert_eq!(description.faults(&wrong).len(), 4);
}
