//! Markdown with optional YAML front matter: prompts, sub-agents and skills.

use std::fmt;

use harness_model::agent::Effort;
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess};

use crate::yaml::{Located, Node};
use crate::{Diagnostics, File};

#[derive(Default)]
pub(super) struct Prompt {
    pub front: FrontMatter,
    pub body: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FrontMatter {
    pub name: Option<Located<String>>,
    pub description: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub tools: Option<Names>,
    #[serde(rename = "disallowedTools")]
    pub disallowed_tools: Names,
    pub skills: Names,
}

/// Keys that other programs give to these files, none of which limits an agent.
const DESCRIPTIVE: [&str; 5] = ["background", "color", "license", "metadata", "permissionMode"];

impl Prompt {
    pub(super) fn read(file: &File) -> Result<Self, Diagnostics> {
        let mut problems = Diagnostics::default();
        let prompt = Self::salvage(file, &mut problems)?;
        problems.or(prompt)
    }

    fn salvage(file: &File, problems: &mut Diagnostics) -> Result<Self, Diagnostics> {
        let (front, body) = split(file)?;
        let Some(mut front) = front else { return Ok(Self { body, ..Self::default() }) };
        for key in DESCRIPTIVE {
            front.remove(key);
        }
        let (mut found, forgives) = (Diagnostics::default(), file.forgives_unknown_keys);
        let front = front.salvage(&mut found).unwrap_or_default();
        problems.extend(found.into_iter().map(|problem| match problem.code() {
            "unknown-key" if forgives => problem.into_warning(),
            _ => problem,
        }));
        Ok(Self { front, body })
    }
}

impl File {
    /// This prompt with unknown keys in its front matter forgiven, and a warning for each.
    pub fn as_lenient_prompt(&self) -> (Self, Diagnostics) {
        let (mut file, mut problems) = (self.clone(), Diagnostics::default());
        file.forgives_unknown_keys = true;
        Prompt::salvage(&file, &mut problems).ok();
        (file, problems)
    }
}

/// The front matter, if there is any, and the text after it.
pub(super) fn split(file: &File) -> Result<(Option<Node>, String), Diagnostics> {
    let text = file.text()?;
    let mut lines = text.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| line.trim_end() == "---") else {
        return Ok((None, text.trim().to_owned()));
    };
    let mut end = first.len();
    for line in lines {
        if line.trim_end() == "---" {
            let body = text[end + line.len()..].trim().to_owned();
            return Ok((Some(Node::parse_text(file, &text[..end])?), body));
        }
        end += line.len();
    }
    let problem = file.start().error("syntax", "the front matter never ends");
    Err(problem.help("close it with a line of `---`").into())
}

/// A list, or one string split at the commas that are outside parentheses.
#[derive(Default)]
pub(super) struct Names(pub Vec<String>);

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Names {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, or names with commas between them")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let mut depth = 0;
        let names = text.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        Ok(Self(names.map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Self)
    }
}
