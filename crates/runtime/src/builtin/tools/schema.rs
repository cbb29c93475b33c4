//! Tool schemas that every provider accepts.

use serde_json::{Map, Value, json};

use super::Definition;

/// Providers refuse these at a tool schema's root.
const NOT_AT_ROOT: [&str; 8] = ["oneOf", "anyOf", "allOf", "not", "enum", "if", "then", "else"];

/// Rules that are given in words, as what goes before and after each one's value. Servers that
/// compile a schema into a grammar refuse most patterns, and choke on large bounds.
const IN_WORDS: [(&str, &str, &str); 5] = [
    ("pattern", "Matches ", ""),
    ("minLength", "At least ", " characters"),
    ("maxLength", "At most ", " characters"),
    ("minItems", "At least ", " items"),
    ("maxItems", "At most ", " items"),
];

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
    Definition { name: name.to_owned(), description, input: root.into(), schema: schema.clone() }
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
            "minItems" if *value == 1 => value.clone(),
            "type" | "description" | "required" | "dependentRequired" | "enum" | "const"
            | "$ref" | "default" | "format" | "minimum" | "maximum" | "exclusiveMinimum"
            | "exclusiveMaximum" | "multipleOf" | "uniqueItems" | "minProperties"
            | "maxProperties" => value.clone(),
            _ => return None,
        };
        Some((keyword.clone(), value))
    };
    let mut kept: Map<_, _> = keywords.iter().filter_map(keep).collect();
    let rules = IN_WORDS.iter().filter_map(|(keyword, before, after)| {
        let value = keywords.get(*keyword)?;
        let rule = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        // That a text is not blank goes without saying.
        let is_trivial = rule == r"\S" || (keyword.starts_with("min") && value.as_u64() <= Some(1));
        (!is_trivial).then(|| format!("{before}{rule}{after}"))
    });
    let rules: Vec<String> = rules.collect();
    if !rules.is_empty() {
        let about = kept.get("description").and_then(Value::as_str);
        let about = about.map(|about| format!("{}. ", about.trim_end().trim_end_matches('.')));
        kept.insert("description".into(), (about.unwrap_or_default() + &rules.join(". ")).into());
    }
    kept.into()
}
