//! What a GraphQL or JSON-RPC request asks for.
//!
//! Unknown and repeated keys are errors, since a server might act on the one that we did not read.

use std::collections::BTreeMap;

use graphql_parser::query::{Definition, Document, OperationDefinition, Selection, SelectionSet};
use http::request::Parts;
use http::{Method, header};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

#[derive(Debug, PartialEq)]
pub(super) enum Operation {
    Graphql { kind: &'static str, name: String, fields: Vec<String> },
    Rpc { method: String, tool: Option<String> },
}

impl Operation {
    pub(super) fn is_query(&self) -> bool {
        matches!(self, Self::Graphql { kind: "query", .. })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GraphqlBody {
    query: String,
    #[serde(rename = "operationName")]
    _name: Option<IgnoredAny>,
    #[serde(rename = "variables")]
    _variables: Option<IgnoredAny>,
    #[serde(rename = "extensions")]
    _extensions: Option<IgnoredAny>,
}

/// Every operation of every document, whichever of them the request selects.
pub(super) fn graphql(head: &Parts, body: &[u8]) -> Result<Vec<Operation>, String> {
    let mut documents = Vec::new();
    for (key, value) in url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
    {
        match &*key {
            "query" => documents.push(value.into_owned()),
            "operationName" | "variables" => {}
            _ => return Err(format!("`{key}` is not a GraphQL parameter")),
        }
    }
    match head.method {
        Method::POST => {
            documents
                .extend(messages::<GraphqlBody>(head, body)?.into_iter().map(|body| body.query));
        }
        Method::GET if body.is_empty() => {}
        _ => return Err("GraphQL goes in a POST, or in the query of a GET".into()),
    }
    let mut operations = Vec::new();
    for text in &documents {
        let document = graphql_parser::parse_query::<&str>(text);
        operations.extend(operations_of(&document.map_err(|_| "the query is not valid GraphQL")?));
    }
    if operations.is_empty() { Err("there is no GraphQL operation".into()) } else { Ok(operations) }
}

fn operations_of<'a>(document: &Document<'a, &'a str>) -> Vec<Operation> {
    let operations = document.definitions.iter().filter_map(|definition| match definition {
        Definition::Operation(operation) => Some(operation),
        Definition::Fragment(_) => None,
    });
    let describe = |operation: &OperationDefinition<'a, &'a str>| {
        let (kind, name, selections) = match operation {
            OperationDefinition::SelectionSet(selections) => ("query", None, selections),
            OperationDefinition::Query(it) => ("query", it.name, &it.selection_set),
            OperationDefinition::Mutation(it) => ("mutation", it.name, &it.selection_set),
            OperationDefinition::Subscription(it) => ("subscription", it.name, &it.selection_set),
        };
        let fields = root_fields(document, selections);
        Operation::Graphql { kind, name: name.unwrap_or_default().into(), fields }
    };
    operations.map(describe).collect()
}

/// By their real names, not their aliases, and through fragments.
fn root_fields<'a>(
    document: &Document<'a, &'a str>,
    root: &SelectionSet<'a, &'a str>,
) -> Vec<String> {
    let mut unvisited: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for definition in &document.definitions {
        if let Definition::Fragment(fragment) = definition {
            unvisited.entry(fragment.name).or_default().push(&fragment.selection_set);
        }
    }
    let (mut fields, mut pending) = (Vec::new(), vec![root]);
    while let Some(selections) = pending.pop() {
        for selection in &selections.items {
            match selection {
                Selection::Field(field) => fields.push(field.name.to_owned()),
                Selection::InlineFragment(fragment) => pending.push(&fragment.selection_set),
                Selection::FragmentSpread(spread) => {
                    pending.extend(unvisited.remove(spread.fragment_name).unwrap_or_default());
                }
            }
        }
    }
    fields
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RpcBody {
    method: Option<String>,
    params: Option<Box<RawValue>>,
    #[serde(rename = "jsonrpc")]
    _version: Option<IgnoredAny>,
    #[serde(rename = "id")]
    _id: Option<IgnoredAny>,
    #[serde(rename = "result")]
    _result: Option<IgnoredAny>,
    #[serde(rename = "error")]
    _error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    #[serde(flatten)]
    rest: BTreeMap<String, IgnoredAny>,
}

/// The calls in a request. Answers to the server, and MCP's stream and its ending, are none.
pub(super) fn rpc(head: &Parts, body: &[u8], mcp: bool) -> Result<Vec<Operation>, String> {
    match head.method {
        Method::GET | Method::DELETE if mcp && body.is_empty() => return Ok(Vec::new()),
        Method::POST => {}
        _ => return Err("JSON-RPC goes in a POST".into()),
    }
    let mut calls = Vec::new();
    for message in messages::<RpcBody>(head, body)? {
        match message.method {
            Some(method) if mcp && method == "tools/call" => {
                let tool =
                    tool_name(message.params.as_deref()).ok_or("the tool's name is not plain")?;
                calls.push(Operation::Rpc { method, tool: Some(tool) });
            }
            Some(method) => calls.push(Operation::Rpc { method, tool: None }),
            None if mcp => {}
            None => return Err("the call names no method".into()),
        }
    }
    Ok(calls)
}

fn tool_name(params: Option<&RawValue>) -> Option<String> {
    let ToolCall { name, rest } = serde_json::from_str(params?.get()).ok()?;
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    (plain && !rest.keys().any(|key| key.eq_ignore_ascii_case("name"))).then_some(name)
}

/// One message, or a batch of them.
fn messages<T: DeserializeOwned>(head: &Parts, body: &[u8]) -> Result<Vec<T>, String> {
    let types: Vec<_> = head.headers.get_all(header::CONTENT_TYPE).iter().collect();
    let named = types.first().and_then(|value| value.to_str().ok()).unwrap_or_default();
    let named = named.to_ascii_lowercase().replace([' ', '"'], "");
    let json = matches!(&*named, "application/json" | "application/json;charset=utf-8");
    if !json || types.len() > 1 || head.headers.contains_key(header::CONTENT_ENCODING) {
        return Err("the body must be plain application/json".into());
    }
    let messages = if body.trim_ascii_start().starts_with(b"[") {
        serde_json::from_slice(body)
    } else {
        serde_json::from_slice(body).map(|message| vec![message])
    };
    let messages: Vec<T> =
        messages.map_err(|error| format!("the body is not understood: {error}"))?;
    if messages.is_empty() { Err("the batch is empty".into()) } else { Ok(messages) }
}
