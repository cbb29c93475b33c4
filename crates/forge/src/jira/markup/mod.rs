//! Markdown to Jira's two text formats, and back. Everything passes through one tree, which is
//! Cloud's own format, ADF. Data Center's wiki markup is written from it and read into it.

mod from_markdown;
mod from_wiki;
#[cfg(test)]
mod tests;
mod to_markdown;
mod to_wiki;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What is nested more deeply joins its parent.
const MAX_DEPTH: usize = 50;

/// A block, a piece of text or a mark on one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    #[serde(rename = "type")]
    kind: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    attrs: Value,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<Node>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    content: Vec<Node>,
}

impl Node {
    pub(super) fn to_adf(&self) -> Value {
        json!({"version": 1, "type": "doc", "content": self.content})
    }

    pub(super) fn is_empty(&self) -> bool {
        self.content.is_empty()
    }

    /// The letters and digits that a reader sees, which no change of layout alters.
    pub(super) fn letters(&self) -> String {
        let own = self.attr("title").chars().chain(self.text.chars());
        let below = self.content.iter().map(Self::letters);
        below.fold(own.filter(|c| c.is_alphanumeric()).collect(), |all: String, more| all + &more)
    }

    fn new(kind: &str) -> Self {
        Self { kind: kind.to_owned(), ..Self::default() }
    }

    fn of(kind: &str, content: Vec<Self>) -> Self {
        Self { content, ..Self::new(kind) }
    }

    fn with(self, name: &str, value: impl Into<Value>) -> Self {
        Self { attrs: json!({name: value.into()}), ..self }
    }

    fn attr(&self, name: &str) -> &str {
        self.attrs[name].as_str().unwrap_or_default()
    }

    fn level(&self) -> usize {
        self.attrs["level"].as_u64().unwrap_or(1).clamp(1, 6) as usize
    }

    fn mark(&self, kind: &str) -> Option<&Self> {
        self.marks.iter().find(|mark| mark.kind == kind)
    }

    /// Adds text. ADF refuses an empty piece, a mark given twice, and styled code.
    fn write(&mut self, text: &str, marks: &[Self]) {
        let mut piece = Self::new("text");
        let is_code = marks.iter().any(|mark| mark.kind == "code");
        for mark in marks.iter().filter(|mark| !is_code || matches!(&*mark.kind, "code" | "link")) {
            if piece.mark(&mark.kind).is_none() {
                piece.marks.push(mark.clone());
            }
        }
        match self.content.last_mut() {
            Some(last) if last.kind == "text" && last.marks == piece.marks => last.text += text,
            _ if text.is_empty() => {}
            _ => self.content.push(Self { text: text.to_owned(), ..piece }),
        }
    }

    /// The text of a code block.
    fn code(&self) -> String {
        self.content.iter().map(|piece| piece.text.as_str()).collect()
    }
}

/// Puts signs around a text, inside its outer spaces: in neither language may they touch one.
fn wrap(text: &str, open: &str, close: &str) -> String {
    match text.trim() {
        "" => text.to_owned(),
        core => text.replacen(core, &format!("{open}{core}{close}"), 1),
    }
}

/// Whether the ASCII character at `at` stands between two letters or digits.
fn is_inside_word(text: &str, at: usize) -> bool {
    text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric)
}

/// Whether the text starts with what could be an HTML entity.
fn is_entity(text: &str) -> bool {
    let end = text.bytes().skip(1).take(40).find(|b| !b.is_ascii_alphanumeric() && *b != b'#');
    text.starts_with('&') && end == Some(b';')
}

fn is_web_address(text: &str) -> bool {
    ["https://", "http://", "mailto:"].iter().any(|scheme| text.starts_with(scheme))
}
