//! Requests to Data Center, against a TypeScript client that was generated from Atlassian's
//! description. That gives routes, parameters and the names of fields; its types are too loose.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// Atlassian's support articles use the first. The description's own prose asks for the second, and
/// says that a property is any JSON.
const MISDESCRIBED: [&str; 3] =
    ["GET /api/2/user: takes no expand", "/transitions: takes no expand", ": PropertyBean has no"];

struct Operation {
    method: String,
    path: String,
    query: Vec<String>,
    body: Option<String>,
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn operations() -> Vec<Operation> {
    let files = crate::tool("jira/jira-client/services").read_dir().unwrap();
    let source: String =
        files.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let read = |function: &str| {
        let query = between(function, " query: {", "}").unwrap_or_default().lines();
        let body =
            between(function, "requestBody: ", ",").or(between(function, "requestBody?: ", ","));
        Some(Operation {
            method: between(function, "method: '", "'")?.to_owned(),
            path: between(function, "url: '", "'")?.to_owned(),
            query: query.filter_map(|line| between(line, "'", "'")).map(str::to_owned).collect(),
            body: body.map(str::to_owned),
        })
    };
    source.split("public static ").filter_map(read).collect()
}

/// The fields of `value`, at any depth, that the named type lacks. A map or a string takes any.
fn unknown_fields(name: &str, value: &Value) -> Vec<String> {
    if let (Some(entry), Some(all)) = (between(name, "Array<", ">"), value.as_array()) {
        return all.iter().flat_map(|it| unknown_fields(entry, it)).collect();
    }
    let file = crate::tool("jira/jira-client/models").join(format!("{name}.ts"));
    let Ok(source) = std::fs::read_to_string(file) else { return Vec::new() };
    let check = |(field, value): (&String, &Value)| {
        let kind =
            ["?: ", ": "].iter().find_map(|sign| between(&source, &format!(" {field}{sign}"), ";"));
        kind.map_or(vec![format!("{name} has no {field}")], |kind| unknown_fields(kind, value))
    };
    value.as_object().into_iter().flatten().flat_map(check).collect()
}

fn faults(all: &[Operation], exchange: &Value, seen: &mut BTreeSet<String>) -> Vec<String> {
    let method = exchange["method"].as_str().unwrap();
    let Some(path) = exchange["path"].as_str().unwrap().strip_prefix("/jira/rest") else {
        return Vec::new();
    };
    let fits = |it: &&Operation| {
        it.method == method
            && it.path.split('/').count() == path.split('/').count()
            && it.path.split('/').zip(path.split('/')).all(|(a, b)| a.starts_with('{') || a == b)
    };
    let Some(operation) = all.iter().filter(fits).min_by_key(|it| it.path.matches('{').count())
    else {
        return vec![format!("{method} {path} is not described")];
    };
    let name = format!("{method} {}", operation.path);
    let given = exchange["query"].as_object().unwrap().keys();
    let mut faults: Vec<_> = given
        .filter(|it| !operation.query.contains(it))
        .map(|it| format!("takes no {it}"))
        .collect();
    match &operation.body {
        Some(kind) => faults.extend(unknown_fields(kind, &exchange["body"])),
        None => faults.extend((!exchange["body"].is_null()).then(|| "takes no body".to_owned())),
    }
    seen.insert(name.clone());
    faults.iter().map(|fault| format!("{name}: {fault}")).collect()
}

#[test]
fn all_requests_agree_with_a_client_generated_from_its_description() {
    let (all, mut seen) = (operations(), BTreeSet::new());
    let mut found: BTreeSet<_> =
        super::TRAFFIC.iter().flat_map(|it| faults(&all, it, &mut seen)).collect();
    found.retain(|fault| MISDESCRIBED.iter().all(|known| !fault.contains(known)));
    assert!(found.is_empty(), "{found:#?}");
    assert!(seen.len() >= 24, "only {seen:#?}");

    let wrong = json!({
        "method": "POST", "path": "/jira/rest/api/2/issue/A-1/comment", "query": {"sort": "new"},
        "body": {"text": "Hi", "properties": [{"name": "harness"}]},
    });
    assert_eq!(faults(&all, &wrong, &mut seen).len(), 3);
}
