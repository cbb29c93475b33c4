//! The result schema that follows from a grant. It guides the model; the guard has the last word.
//!
//! The shapes come from the types that read a result. The grant chooses among them, and says which
//! names and words they may hold.

use harness_model::effect::EffectKind;
use harness_model::grant::{Allowance, Grant};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::result::{Asked, ID};

/// The keywords that a model is sent, in the order in which it reads them.
const KEYWORDS: [&str; 17] = [
    "type",
    "minimum",
    "pattern",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "items",
    "maxProperties",
    "propertyNames",
    "additionalProperties",
    "required",
    "properties",
    "description",
    "const",
    "enum",
    GRANTED,
];
/// Marks the field to which a grant's `allowed` and `denied` apply.
const GRANTED: &str = "granted";

pub fn effects_schema(grant: &Grant) -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let derived = settings.into_generator().into_root_schema_for::<Asked>().to_value();
    let mut kinds = grant.0.clone();
    kinds.entry(EffectKind::Noop).or_default();
    kinds.retain(|kind, _| grant.cap(*kind) > 0);
    let (mut names, mut shapes, mut caps) = (Vec::new(), Vec::new(), Vec::new());
    for (kind, allowance) in &kinds {
        let mut variants = derived["oneOf"].as_array().into_iter().flatten();
        // Some effects only a stock agent plans.
        let Some(variant) = variants.find(|it| it["properties"]["kind"]["const"] == json!(kind))
        else {
            continue;
        };
        let mut shape = plain(variant);
        if let Some(fields) = shape["properties"].as_object_mut() {
            fields.values_mut().for_each(|field| narrow(field, allowance));
            fields.shift_insert(0, "kind".into(), json!({"const": kind}));
            fields.extend(subject(*kind, allowance, grant).map(|on| ("on".into(), on)));
        }
        let is_kind = json!({"required": ["kind"], "properties": {"kind": {"const": kind}}});
        // A choice by `if` lets an error name the one shape that was meant.
        shapes.push(json!({"if": is_kind, "then": shape}));
        names.push(*kind);
        caps.push(format!("{kind} {}", grant.cap(*kind)));
    }
    let about = format!(
        "Applied in order. If they exceed these limits, which count each label and user, none is: {}.",
        caps.join(", ")
    );
    let effect = json!({"type": "object", "required": ["kind"], "properties": {"kind": {"enum": names}}, "allOf": shapes});
    let most = kinds.keys().map(|kind| u64::from(grant.cap(*kind))).sum::<u64>();
    let fields = json!({
        "effects": {"type": "array", "description": about, "maxItems": most, "items": effect},
        "outcome": {"type": "string", "pattern": ID, "description": "Your verdict in a word."},
    });
    json!({"type": "object", "additionalProperties": false, "required": ["effects"], "properties": fields})
}

/// A derived schema with only [`KEYWORDS`], no `null`, no unknown field, and a list of types in
/// place of a choice of schemas.
fn plain(derived: &Value) -> Value {
    let mut keys = Map::new();
    let mut types = Vec::new();
    gather(derived, &mut keys, &mut types);
    keys.insert("type".into(), if let [one] = types[..] { json!(one) } else { json!(types) });
    keys.shift_remove("description");
    keys.extend(derived.get("description").map(|about| ("description".into(), about.clone())));
    if let Some(Value::Array(words)) = keys.get_mut("enum") {
        words.retain(Value::is_string);
        keys.retain(|key, _| key == "enum" || key == GRANTED);
    }
    for inner in ["items", "additionalProperties"] {
        keys.entry(inner).and_modify(|schema| *schema = plain(schema));
    }
    if let Some(Value::Object(fields)) = keys.get_mut("properties") {
        fields.values_mut().for_each(|field| *field = plain(field));
        keys.insert("additionalProperties".into(), false.into());
    }
    KEYWORDS.into_iter().filter_map(|keyword| keys.shift_remove_entry(keyword)).collect()
}

/// The keywords and types of a schema and of all its alternatives.
fn gather<'a>(schema: &'a Value, keys: &mut Map<String, Value>, types: &mut Vec<&'a str>) {
    schema["anyOf"].as_array().into_iter().flatten().for_each(|one| gather(one, keys, types));
    let own =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    types.extend(own.iter().filter_map(Value::as_str).filter(|name| *name != "null"));
    keys.extend(schema.as_object().cloned().unwrap_or_default());
}

fn narrow(field: &mut Value, allowance: &Allowance) {
    let Some(keys) = field.as_object_mut() else { return };
    if keys.shift_remove(GRANTED).is_none() {
        return;
    }
    if let Some(Value::Array(words)) = keys.get_mut("enum") {
        words.retain(|word| allowance.admits(word.as_str().unwrap_or_default(), word != "approve"));
    } else if let Some(inner) =
        ["items", "propertyNames"].into_iter().find(|key| keys.contains_key(*key))
    {
        field[inner] = name(allowance);
    } else {
        *field = name(allowance);
    }
}

/// A label, user or other name, with what the grant says about it.
fn name(allowance: &Allowance) -> Value {
    let mut name = json!({"type": "string", "minLength": 1, "maxLength": 255});
    let allowed = allowance.allowed.iter().map(|globs| format!("One of: {}.", globs.join(", ")));
    let denied =
        (!allowance.denied.is_empty()).then(|| format!("Never: {}.", allowance.denied.join(", ")));
    let about = allowed.chain(denied).collect::<Vec<_>>().join(" ");
    if !about.is_empty() {
        name["description"] = about.into();
    }
    name
}

/// What `on` may be, if the effect can act on anything but the target.
fn subject(kind: EffectKind, allowance: &Allowance, grant: &Grant) -> Option<Value> {
    use EffectKind::*;
    let on_issues = matches!(
        kind,
        Comment
            | React
            | AddLabels
            | RemoveLabels
            | UpdateIssue
            | Close
            | LinkIssues
            | Assign
            | SetMilestone
            | SetFields
            | Transition
    );
    let choices = [
        (allowance.any_item, "integer", "an issue's number"),
        (grant.allows(CreateIssue), "string", "a new issue's id"),
    ];
    let (types, words): (Vec<_>, Vec<_>) =
        choices.into_iter().filter(|choice| choice.0).map(|(_, a, b)| (a, b)).unzip();
    let about = format!("The target if left out; else {}.", words.join(" or "));
    (on_issues && !types.is_empty())
        .then(|| json!({"type": types, "minimum": 1, "description": about}))
}
