//! Bodies as the traits know them, which is Markdown with the marker first, and as Jira stores them.
//!
//! Jira has no hidden text, so a property carries the marker. A comment's property also holds the
//! Markdown as it was written, for the next run to compare and to keep as history.

use harness_model::marker::Marker;
use harness_model::text;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::api::Deployment;
use super::markup::Node;
use crate::{ForgeError, Result};

pub(super) const PROPERTY: &str = "harness";
/// Of a converted text, and of a property.
pub(super) const LIMIT: usize = 32_767;
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Hidden {
    version: u32,
    marker: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    markdown: String,
}

pub(super) struct Body {
    /// Null when there is no text.
    pub(super) shown: Value,
    hidden: Hidden,
}

impl Body {
    /// Converted text is longer than Markdown. To fit, history goes first, oldest first.
    pub(super) fn new(body: &str, deployment: Deployment) -> Self {
        let whole = Marker::split(body).map_or(body, |(_, rest)| rest);
        let marker = &body[..body.len() - whole.len()];
        let mut markdown = whole.to_owned();
        loop {
            let tree = Node::from_markdown(&markdown);
            let shown = match deployment {
                _ if tree.is_empty() => Value::Null,
                Deployment::Cloud => tree.to_adf(),
                Deployment::DataCenter => tree.to_wiki().into(),
            };
            let hidden = Hidden { version: VERSION, marker: marker.to_owned(), markdown };
            let size = shown.to_string().len().max(json!(hidden).to_string().len());
            if size <= LIMIT || hidden.markdown.is_empty() {
                return Self { shown, hidden };
            }
            let long = &hidden.markdown;
            markdown = match text::find_outside_code(long, "\n<!-- ").pop() {
                Some(oldest) => long[..oldest].trim_end().to_owned(),
                None => text::shorten(whole, long.len() * (LIMIT - 500) / size),
            };
        }
    }

    pub(super) fn comment(self) -> Result<Value> {
        if self.shown.is_null() {
            return Err(ForgeError::Rejected("the comment has no text that Jira can show".into()));
        }
        Ok(json!({"body": self.shown, "properties": [{"key": PROPERTY, "value": self.hidden}]}))
    }

    /// Anyone who may edit an issue may change its properties and leave no trace in its history, so
    /// its text is never kept there.
    pub(super) fn issue_properties(&self) -> Value {
        let marker = self.hidden.marker.clone();
        json!([{"key": PROPERTY, "value": Hidden { version: VERSION, marker, markdown: String::new() }}])
    }
}

/// `property` must be given only for what our own identity wrote.
pub(super) fn read(shown: Option<&RawValue>, property: Option<&RawValue>) -> String {
    let tree = match shown.map(RawValue::get) {
        None => Ok(Node::default()),
        Some(json) if json.starts_with('"') => {
            serde_json::from_str::<String>(json).map(|wiki| Node::from_wiki(&wiki))
        }
        Some(json) => serde_json::from_str(json),
    };
    let hidden = property.and_then(|it| serde_json::from_str::<Hidden>(it.get()).ok());
    let hidden = hidden.filter(|hidden| hidden.version == VERSION);
    let (marker, markdown) = hidden.map(|it| (it.marker, it.markdown)).unwrap_or_default();
    let is_marker = Marker::split(&marker).is_some_and(|(_, rest)| rest.is_empty());
    let marker = if is_marker { marker } else { String::new() };
    match (tree, Some(markdown).filter(|it| !it.is_empty())) {
        (Err(_), _) => marker + "*(This text is nested too deeply, or otherwise cannot be read.)*",
        (Ok(tree), None) => marker + &tree.to_markdown(),
        (Ok(tree), Some(markdown))
            if Node::from_markdown(&markdown).letters() == tree.letters() =>
        {
            marker + &markdown
        }
        // The token's owner has edited it since. A command in a model's words stays disarmed.
        (Ok(tree), Some(_)) => marker + &text::contained(&tree.to_markdown()),
    }
}
