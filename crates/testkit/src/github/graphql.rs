//! A small GraphQL executor. Objects are JSON with a `__typename`; `graph` supplies them.

use graphql_parser::query::{
    Definition, Document, OperationDefinition, Selection, SelectionSet, TypeCondition,
    Value as Literal,
};
use serde_json::{Map, Value, json};

use super::auth;
use super::graph::Graph;
use super::rest::{Answer, error, ok};
use super::state::State;
use crate::server::Request;

/// The error's type and message.
pub(super) type Failure = (&'static str, String);

const INTERFACES: [(&str, &[&str]); 4] = [
    ("Comment", &["Issue", "PullRequest"]),
    ("ProjectV2Owner", &["Organization"]),
    ("ProjectV2FieldCommon", &["ProjectV2Field", "ProjectV2SingleSelectField"]),
    (
        "ProjectV2ItemFieldValueCommon",
        &[
            "ProjectV2ItemFieldNumberValue",
            "ProjectV2ItemFieldTextValue",
            "ProjectV2ItemFieldDateValue",
            "ProjectV2ItemFieldSingleSelectValue",
        ],
    ),
];

pub(super) fn serve(state: &mut State, request: &Request) -> Answer {
    let token = auth::authenticate(state, auth::bearer(request))?;
    let body = request.json();
    let text =
        body["query"].as_str().ok_or_else(|| error(400, "A query attribute must be specified"))?;
    let run = || {
        let document = graphql_parser::parse_query(text).map_err(|e| ("PARSE", e.to_string()))?;
        let (root, selections) = match &document.definitions[0] {
            Definition::Operation(OperationDefinition::Query(it)) => ("Query", &it.selection_set),
            Definition::Operation(OperationDefinition::Mutation(it)) => {
                ("Mutation", &it.selection_set)
            }
            Definition::Operation(OperationDefinition::SelectionSet(it)) => ("Query", it),
            _ => return Err(("PARSE", "the operation must come first".to_owned())),
        };
        let graph = Graph { state, token };
        Executor { graph, document: &document, variables: &body["variables"] }
            .complete(&json!({"__typename": root}), selections)
    };
    // Errors come inside a 200.
    ok(&match run() {
        Ok(data) => json!({"data": data}),
        Err((kind, message)) => {
            json!({"data": null, "errors": [{"type": kind, "message": message}]})
        }
    })
}

struct Executor<'a> {
    graph: Graph<'a>,
    document: &'a Document<'a, String>,
    variables: &'a Value,
}

impl<'a> Executor<'a> {
    fn complete(
        &mut self,
        value: &Value,
        set: &SelectionSet<'a, String>,
    ) -> Result<Value, Failure> {
        match value {
            Value::Array(items) => items.iter().map(|item| self.complete(item, set)).collect(),
            Value::Object(_) => {
                let mut selected = Map::new();
                self.select(value, set, &mut selected).map(|()| selected.into())
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn select(
        &mut self,
        object: &Value,
        set: &SelectionSet<'a, String>,
        selected: &mut Map<String, Value>,
    ) -> Result<(), Failure> {
        let kind = object["__typename"].as_str().unwrap_or_default();
        let applies = |TypeCondition::On(name): &TypeCondition<'a, String>| {
            name == kind || INTERFACES.iter().any(|(it, kinds)| it == name && kinds.contains(&kind))
        };
        for selection in &set.items {
            match selection {
                Selection::Field(field) => {
                    let arguments: Value =
                        field.arguments.iter().map(|(k, v)| (k, self.value(v))).collect();
                    let value = match object.get(&field.name) {
                        Some(value) => value.clone(),
                        None => self.graph.resolve(object, kind, &field.name, &arguments)?,
                    };
                    let value = match value {
                        Value::Array(all) if !matches!(&*field.name, "nodes" | "options") => {
                            page(all, &arguments)?
                        }
                        value => value,
                    };
                    let name = field.alias.as_ref().unwrap_or(&field.name);
                    selected.insert(name.clone(), self.complete(&value, &field.selection_set)?);
                }
                Selection::InlineFragment(it) if it.type_condition.as_ref().is_none_or(applies) => {
                    self.select(object, &it.selection_set, selected)?;
                }
                Selection::InlineFragment(_) => {}
                Selection::FragmentSpread(spread) => {
                    let fragment = self.document.definitions.iter().find_map(|it| match it {
                        Definition::Fragment(it) if it.name == spread.fragment_name => Some(it),
                        _ => None,
                    });
                    let fragment =
                        fragment.ok_or(("PARSE", "a fragment is not defined".to_owned()))?;
                    // A connection's own type is not tracked.
                    if kind == "Connection" || applies(&fragment.type_condition) {
                        self.select(object, &fragment.selection_set, selected)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn value(&self, literal: &Literal<'a, String>) -> Value {
        match literal {
            Literal::Variable(name) => self.variables[name].clone(),
            Literal::Int(number) => number.as_i64().into(),
            Literal::Float(number) => (*number).into(),
            Literal::String(text) | Literal::Enum(text) => text.as_str().into(),
            Literal::Boolean(flag) => (*flag).into(),
            Literal::Null => Value::Null,
            Literal::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Literal::Object(fields) => fields.iter().map(|(k, v)| (k, self.value(v))).collect(),
        }
    }
}

fn page(mut all: Vec<Value>, arguments: &Value) -> Result<Value, Failure> {
    let size =
        |name: &str| arguments[name].as_u64().filter(|n| (1..=100).contains(n)).map(|n| n as usize);
    let after = arguments["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let total = all.len();
    let range = match (size("first"), size("last")) {
        (Some(first), None) => after.min(total)..total.min(after + first),
        (None, Some(last)) => total.saturating_sub(last)..total,
        _ => {
            return Err((
                "MISSING_PAGINATION_BOUNDARIES",
                "Give `first` or `last`, up to 100".into(),
            ));
        }
    };
    let info = json!({"hasNextPage": range.end < total, "endCursor": range.end.to_string()});
    Ok(
        json!({"__typename": "Connection", "pageInfo": info, "nodes": all.drain(range).collect::<Value>()}),
    )
}
