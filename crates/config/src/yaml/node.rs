//! YAML text to a tree whose nodes know their place.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::Value as Json;
use serde_saphyr::{Location, Spanned};

use super::{Located, Node, Value};
use crate::{Diagnostic, Diagnostics, File, Place};

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 50_000;
const MAX_ALIASES: usize = 200;
/// All scalars together, with aliases expanded.
const MAX_TEXT_BYTES: usize = 4 << 20;

impl Node {
    pub fn parse(file: &File) -> Result<Self, Diagnostics> {
        match &file.tree {
            Some(tree) => Ok(Self::clone(tree)),
            None => Self::parse_text(file, file.text()?),
        }
    }

    /// `text` is the start of `file`, such as its front matter.
    pub(crate) fn parse_text(file: &File, text: &str) -> Result<Self, Diagnostics> {
        let options = serde_saphyr::options! {
            strict_booleans: true,
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: MAX_NODES,
                max_aliases: MAX_ALIASES,
                max_total_scalar_bytes: MAX_TEXT_BYTES,
            },
        };
        match serde_saphyr::from_str_with_options::<Option<Spanned<Raw>>>(text, options) {
            Ok(Some(raw)) => match pasted(file, text, matches!(raw.value, Raw::Scalar(_))) {
                Some(problem) => Err(problem.into()),
                None => Ok(locate(raw, file, text)),
            },
            Ok(None) => Ok(Self { value: Value::Null, place: file.start() }),
            Err(error) => {
                let at = error.location().map_or_else(|| file.start(), |at| place(file, at));
                let problem = if error.budget_breach().is_some() {
                    at.error("too-large", "this file is too large once expanded").help(format!(
                        "the limits are {MAX_DEPTH} levels, {MAX_NODES} values, \
                         {MAX_ALIASES} aliases and 4 MiB of text"
                    ))
                } else if let Some(problem) = pasted(file, text, true) {
                    problem
                } else {
                    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                    let message = message.rsplit_once(" at line ").map_or(&*message, |cut| cut.0);
                    at.error("syntax", format!("invalid YAML: {message}"))
                        .help("check the indentation, and quote text that holds `: ` or ` #`")
                };
                Err(problem.into())
            }
        }
    }

    pub fn entries(&self) -> &[(Located<String>, Node)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name.value == key).map(|(_, node)| node)
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        let Value::Map(entries) = &mut self.value else { return None };
        let index = entries.iter().position(|(name, _)| name.value == key)?;
        Some(entries.remove(index).1)
    }
}

/// What copying from a page or a chat leaves behind, and no editor shows as the cause.
fn pasted(file: &File, text: &str, is_broken: bool) -> Option<Diagnostic> {
    text.lines().zip(1..).take_while(|_| is_broken).find_map(|(source, line)| {
        let indent = &source[..source.len() - source.trim_start().len()];
        let (what, remedy) = if source.starts_with("```") {
            ("a Markdown fence", "remove it")
        } else if indent.contains('\u{a0}') || source.contains(":\u{a0}") {
            ("a no-break space", "type a plain space in its place")
        } else {
            indent.starts_with('\t').then_some(("a tab", "indent with spaces"))?
        };
        let at = Place { file: file.clone(), line, column: 1 };
        Some(at.error("syntax", format!("invalid YAML: this line has {what}")).help(remedy))
    })
}

fn place(file: &File, at: Location) -> Place {
    Place {
        file: file.clone(),
        line: at.line().max(1) as usize,
        column: at.column().max(1) as usize,
    }
}

fn locate(raw: Spanned<Raw>, file: &File, text: &str) -> Node {
    let value = match raw.value {
        Raw::Scalar(Json::Null) => Value::Null,
        Raw::Scalar(Json::String(string)) => Value::Scalar(string.clone(), string.into()),
        Raw::Scalar(typed) => {
            let span = raw.defined.span();
            let range = span.byte_offset().zip(span.byte_len());
            let written = range.and_then(|(at, len)| text.get(at as usize..(at + len) as usize));
            Value::Scalar(written.map_or_else(|| typed.to_string(), str::to_owned), typed)
        }
        Raw::List(items) => {
            Value::List(items.into_iter().map(|item| locate(item, file, text)).collect())
        }
        Raw::Map(entries) => {
            let entry = |(key, value): (Spanned<String>, _)| {
                let key = Located { value: key.value, place: place(file, key.defined) };
                (key, locate(value, file, text))
            };
            Value::Map(entries.into_iter().map(entry).collect())
        }
    };
    Node { value, place: place(file, raw.defined) }
}

enum Raw {
    Scalar(Json),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Scalar(value.into()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a map")
    }

    scalars!(visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_unit<E: de::Error>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Json::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}
