//! The result schema that follows from a grant. It guides the model; the guard has the last word.

use harness_model::effect::EffectKind;
use harness_model::grant::{Allowance, Grant};
use serde_json::{Map, Value, json};

const ID: &str = "^[a-z][a-z0-9_-]{0,39}$";

/// A field's name, ending in `?` if it may be left out, and its schema.
type Field = (&'static str, Value);

pub fn effects_schema(grant: &Grant) -> Value {
    let mut kinds = grant.0.clone();
    kinds.entry(EffectKind::Noop).or_default();
    kinds.retain(|kind, _| grant.cap(*kind) > 0);
    let (mut names, mut shapes, mut caps) = (Vec::new(), Vec::new(), Vec::new());
    for (kind, allowance) in &kinds {
        let Some(mut fields) = fields(*kind, allowance) else { continue };
        fields.insert(0, ("kind", json!({"const": kind})));
        fields.extend(subject(*kind, allowance, grant).map(|on| ("on?", on)));
        let is_kind = json!({"required": ["kind"], "properties": {"kind": {"const": kind}}});
        // A choice by `if` lets an error name the one shape that was meant.
        shapes.push(json!({"if": is_kind, "then": object(fields)}));
        names.push(*kind);
        caps.push(format!("{kind} {}", grant.cap(*kind)));
    }
    let about = format!(
        "Applied in order. If they exceed these limits, which count each label and user, none is: {}.",
        caps.join(", ")
    );
    let effect = json!({"type": "object", "required": ["kind"], "properties": {"kind": {"enum": names}}, "allOf": shapes});
    let most = kinds.keys().map(|kind| u64::from(grant.cap(*kind))).sum::<u64>();
    object(vec![
        (
            "effects",
            json!({"type": "array", "description": about, "maxItems": most, "items": effect}),
        ),
        (
            "outcome?",
            json!({"type": "string", "pattern": ID, "description": "Your verdict in a word."}),
        ),
    ])
}

/// `None` for the effects that only a stock agent plans.
fn fields(kind: EffectKind, allowance: &Allowance) -> Option<Vec<Field>> {
    use EffectKind::*;
    let text = |longest: u32| json!({"type": "string", "pattern": "\\S", "maxLength": longest});
    let (title, body, flag) = (|| text(255), || text(60_000), || json!({"type": "boolean"}));
    let name = || name(allowance);
    let names = || json!({"type": "array", "minItems": 1, "maxItems": 100, "items": name()});
    let word = || {
        let words = kind.words().unwrap_or_default().iter();
        json!({"enum": Vec::from_iter(words.filter(|word| allowance.admits(word, **word != "approve")))})
    };
    let issue = || json!({"type": ["integer", "string"], "minimum": 1, "description": "An issue's number, or a new one's id."});
    let map = |keys: Value, values: Value| json!({"type": "object", "maxProperties": 25, "propertyNames": keys, "additionalProperties": values});
    Some(match kind {
        Comment => {
            let about = "Replace your earlier sticky comment in place of adding one.";
            vec![("body", body()), ("sticky?", json!({"type": "boolean", "description": about}))]
        }
        React => vec![("reaction", word()), ("remove?", flag())],
        AddLabels | RemoveLabels => vec![("labels", names())],
        CreateIssue => {
            let about = "Lets later effects use it as `on` or `to`, and in text as {{id}}.";
            let id = json!({"type": "string", "pattern": ID, "description": about});
            let labels = json!({"type": "array", "maxItems": 10, "items": name()});
            vec![
                ("title", title()),
                ("body", body()),
                ("labels?", labels),
                ("repo?", title()),
                ("id?", id),
            ]
        }
        UpdateIssue | UpdatePr => vec![("title?", title()), ("body?", body())],
        Close => vec![("reason?", word()), ("duplicate_of?", issue())],
        LinkIssues => vec![("to", issue()), ("relation", word())],
        Assign | RequestReviewers => vec![("users", names())],
        SetMilestone => vec![("title", name())],
        SetFields => vec![("values", map(name(), json!({"type": ["number", "string"]})))],
        Transition => vec![("name", name())],
        Push => Vec::new(),
        OpenPr => {
            vec![("title", title()), ("body", body()), ("draft?", flag()), ("closes?", flag())]
        }
        Review => {
            let line = json!({"type": "integer", "minimum": 1});
            let remark = object(vec![
                ("path", text(1024)),
                ("line", line),
                ("body", body()),
                ("suggestion?", json!({"type": "string"})),
            ]);
            let comments = json!({"type": "array", "maxItems": 100, "items": remark});
            vec![("verdict", word()), ("body", body()), ("comments?", comments)]
        }
        Reply => vec![("thread", title()), ("body", body())],
        ResolveThread => vec![("thread", title())],
        SetStatus => vec![
            ("name", name()),
            ("state", json!({"enum": ["pending", "success", "failure"]})),
            ("description", text(140)),
        ],
        StartWorkflow => vec![
            ("name", name()),
            ("inputs?", map(json!({"pattern": "^[A-Za-z_][A-Za-z0-9_-]*$"}), text(1000))),
        ],
        Noop => vec![("reason", text(1000))],
        DefineLabel | WithdrawReviews | AutoMerge | Notify => return None,
    })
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

fn object(fields: Vec<Field>) -> Value {
    let required: Vec<_> =
        fields.iter().map(|(name, _)| *name).filter(|name| !name.ends_with('?')).collect();
    let properties: Map<_, _> = fields
        .into_iter()
        .map(|(name, schema)| (name.trim_end_matches('?').to_owned(), schema))
        .collect();
    json!({"type": "object", "additionalProperties": false, "required": required, "properties": properties})
}
