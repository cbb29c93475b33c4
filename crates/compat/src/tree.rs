//! Building our files as trees whose places point into another product's file.

use harness_config::yaml::{Located, Node, Value};
use harness_config::{Diagnostic, Place};
use serde_json::Value as Json;

pub(crate) type Text = Located<String>;

/// `json`, as if all of it were written at `place`.
pub(crate) fn at(place: &Place, json: Json) -> Node {
    let key = |value| Located { value, place: place.clone() };
    let value = match json {
        Json::Null => Value::Null,
        Json::String(text) => Value::Scalar(text.clone(), text.into()),
        Json::Array(items) => Value::List(items.into_iter().map(|item| at(place, item)).collect()),
        Json::Object(entries) => {
            Value::Map(entries.into_iter().map(|(name, v)| (key(name), at(place, v))).collect())
        }
        scalar => Value::Scalar(scalar.to_string(), scalar),
    };
    Node { value, place: place.clone() }
}

pub(crate) fn text(text: &Text) -> Node {
    at(&text.place, text.value.as_str().into())
}

pub(crate) fn list(place: &Place, items: impl IntoIterator<Item = Node>) -> Node {
    Node { value: Value::List(items.into_iter().collect()), place: place.clone() }
}

/// Adds or replaces a key, if there is a value. What is neither blank nor a map is left for its
/// reader to refuse.
pub(crate) fn set(map: &mut Node, key: &str, value: impl Into<Option<Node>>) {
    let Some(value) = value.into() else { return };
    if matches!(map.value, Value::Null) {
        map.value = Value::Map(Vec::new());
    }
    map.remove(key);
    if let Value::Map(entries) = &mut map.value {
        entries.push((Located { value: key.to_owned(), place: value.place.clone() }, value));
    }
}

pub(crate) fn differs(place: &Place, what: impl Into<String>, remedy: &str) -> Diagnostic {
    Diagnostic::warning("differs", what).at(place).help(remedy)
}

pub(crate) fn unsupported(place: &Place, what: &str, remedy: &str) -> Diagnostic {
    place.error("unsupported", format!("{what} is not supported")).help(remedy)
}
