//! Reading JSON that may lack any part.

use serde_json::Value;

pub(crate) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Content that is either a string or a list of blocks.
pub(crate) fn text_of(content: &Value) -> String {
    let blocks = list(content).iter().map(|block| &block["text"]);
    blocks.chain([content]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}
