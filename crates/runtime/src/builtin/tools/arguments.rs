//! Takes a tool's arguments as they were meant. Many models and servers send a number or a nested
//! object as a JSON string, and `null` for what they mean to leave out.

use serde_json::Value;

/// Bounds what a schema that refers to itself can make us look at.
const MAX_ALTERNATIVES: usize = 256;

/// Changes only values that `schema` would refuse as they are.
pub(super) fn fit(input: &mut Value, schema: &Value) {
    fit_to(input, &alternatives(vec![schema], schema), schema);
}

fn fit_to(value: &mut Value, schemas: &[&Value], root: &Value) {
    if refuses(schemas, value) {
        let meant = match &*value {
            Value::String(text) => serde_json::from_str(text)
                .or_else(|_| text.trim().to_lowercase().parse().map(Value::Bool))
                .ok(),
            other => Some(other.clone()),
        };
        if let Some(meant) = meant.map(whole).filter(|meant| !refuses(schemas, meant)) {
            *value = meant;
        }
    }
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let below = schemas.iter().filter_map(|schema| {
                let other = schema.get("additionalProperties").filter(|other| other.is_object());
                schema["properties"].get(name).or(other)
            });
            let below = alternatives(below.collect(), root);
            fit_to(field, &below, root);
            !(field.is_null() && refuses(&below, field))
        }),
        Value::Array(items) => {
            let below = schemas.iter().filter_map(|schema| schema.get("items"));
            let below = alternatives(below.collect(), root);
            items.iter_mut().for_each(|item| fit_to(item, &below, root));
        }
        _ => {}
    }
}

/// `3.0` as `3`.
fn whole(value: Value) -> Value {
    let is_whole = |number: &f64| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15;
    value.as_f64().filter(is_whole).map_or(value.clone(), |number| (number as i64).into())
}

/// `schemas`, with all that they refer to or combine.
fn alternatives<'a>(mut schemas: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let mut next = 0;
    while let Some(&schema) = schemas.get(next).filter(|_| next < MAX_ALTERNATIVES) {
        let target = schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
        let lists = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|k| schema[k].as_array());
        let branches = ["then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
        schemas.extend(target.into_iter().chain(lists.flatten()).chain(branches));
        next += 1;
    }
    schemas
}

/// Whether `schemas` name types, and the value's is not among them.
fn refuses(schemas: &[&Value], value: &Value) -> bool {
    let mut named: Vec<&str> = Vec::new();
    for schema in schemas {
        let listed = schema["type"].as_array().into_iter().flatten();
        named.extend(listed.chain([&schema["type"]]).filter_map(Value::as_str));
        let options = schema["enum"].as_array().into_iter().flatten();
        for option in options.chain(schema.get("const")) {
            named.push(type_of(option));
        }
    }
    let fits = |name: &&str| *name == type_of(value) || (*name == "number" && value.is_number());
    !named.is_empty() && !named.iter().any(fits)
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_changes_only_where_its_schema_refuses_it() {
        let schema = json!({
            "properties": {
                "count": {"type": "integer"}, "text": {"type": "string"}, "free": {},
                "flag": {"type": "boolean"}, "size": {"enum": [1, 2]},
                "either": {"anyOf": [{"type": "string"}, {"type": "object"}, {"type": "null"}]},
                "tree": {"$ref": "#/$defs/tree"}, "ring": {"$ref": "#/properties/ring"},
            },
            "$defs": {"tree": {"type": "array", "items": {"$ref": "#"}}},
        });
        for (name, sent, taken) in [
            ("count", json!(" 3"), Some(json!(3))),
            ("count", json!(3.0), Some(json!(3))),
            ("count", json!("three"), Some(json!("three"))),
            ("count", json!("[3]"), Some(json!("[3]"))),
            ("count", json!(null), None),
            ("flag", json!("True"), Some(json!(true))),
            ("size", json!("2"), Some(json!(2))),
            ("text", json!("{\"a\": 1}"), Some(json!("{\"a\": 1}"))),
            ("free", json!("3"), Some(json!("3"))),
            ("either", json!("{}"), Some(json!("{}"))),
            ("either", json!(null), Some(json!(null))),
            (
                "tree",
                json!(r#"[{"count": "1", "text": "1"}]"#),
                Some(json!([{"count": 1, "text": "1"}])),
            ),
            ("ring", json!("3"), Some(json!("3"))),
        ] {
            let mut input = json!({name: sent});
            fit(&mut input, &schema);
            assert_eq!(input.get(name), taken.as_ref(), "{name}: {sent}");
        }
    }
}
