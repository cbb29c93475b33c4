//! Tool schemas that every provider accepts.

use serde_json::{Map, Value, json};

use super::Definition;

/// Providers refuse these at a tool schema's root.
const NOT_AT_ROOT: [&str; 8] = ["oneOf", "anyOf", "allOf", "not", "enum", "if", "then", "else"];

/// OpenAI refuses a whole request for a pattern that holds one of these.
const LOOKAROUND: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];

/// A name, which ends in `?` if the parameter is optional, and a type.
pub(super) type Parameter = (&'static str, &'static str);

pub(super) fn of(parameters: &[Parameter]) -> Value {
    let property = |(name, kind): &Parameter| (name.replace('?', ""), json!({"type": kind}));
    let properties: Map<_, _> = parameters.iter().map(property).collect();
    let required: Value =
        parameters.iter().map(|p| p.0).filter(|name| !name.ends_with('?')).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// A tool whose schema someone else wrote. What may not stand at the root moves to the description,
/// so the model still sees every rule, once.
pub(super) fn definition(name: &str, description: &str, schema: &Value) -> Definition {
    let mut root = standard(schema).as_object().cloned().unwrap_or_default();
    let rules: Map<_, _> =
        NOT_AT_ROOT.iter().filter_map(|key| root.shift_remove_entry(*key)).collect();
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    let description = match rules.is_empty() {
        true => description.to_owned(),
        false => format!("{description} The input must also satisfy: {}", Value::from(rules)),
    };
    Definition { name: name.to_owned(), description, input: root.into() }
}

/// The schema without annotations and non-standard keywords, which newer models refuse.
fn standard(schema: &Value) -> Value {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter().map(standard).collect(),
        other => return other.clone(),
    };
    let keep = |(keyword, value): (&String, &Value)| {
        let value = match keyword.as_str() {
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                value.as_object()?.iter().map(|(name, inner)| (name, standard(inner))).collect()
            }
            "items"
            | "prefixItems"
            | "contains"
            | "additionalProperties"
            | "propertyNames"
            | "unevaluatedProperties"
            | "oneOf"
            | "anyOf"
            | "allOf"
            | "not"
            | "if"
            | "then"
            | "else" => standard(value),
            "pattern" if LOOKAROUND.iter().any(|it| value.to_string().contains(it)) => return None,
            "type" | "description" | "required" | "dependentRequired" | "enum" | "const"
            | "$ref" | "default" | "format" | "pattern" | "minLength" | "maxLength" | "minimum"
            | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "minItems"
            | "maxItems" | "uniqueItems" | "minProperties" | "maxProperties" => value.clone(),
            _ => return None,
        };
        Some((keyword.clone(), value))
    };
    keywords.iter().filter_map(keep).collect()
}
