//! The part of Jinja that a judge's prompt may use. Anything else is refused when it is read.

use std::collections::BTreeMap;

use harness_config::Diagnostic;
use harness_config::yaml::Located;
use harness_model::text;
use harness_stock::render::untrusted;
use serde_json::Value;

const VALUE_BYTES: usize = 100_000;

struct Expression<'a> {
    source: Source<'a>,
    bytes: usize,
    /// Stands in for a value that is not there.
    default: &'a str,
}

enum Source<'a> {
    /// One file, or all of them.
    Outputs(Option<&'a str>),
    /// The keys that lead to a part.
    Annotations(Vec<&'a str>),
}

impl<'a> Expression<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut parts = split(text, '|').into_iter();
        let head = split(parts.next()?, ',');
        let mut keys = Vec::new();
        for (index, piece) in head[0].split(['"', '\'']).enumerate() {
            if index % 2 == 1 {
                keys.push(piece);
            } else {
                let words = piece.split(['.', '[', ']', '(', ')']).map(str::trim);
                keys.extend(words.filter(|word| !matches!(*word, "" | "get")));
            }
        }
        let source = match keys[..] {
            _ if keys.iter().any(|key| key.contains(' ') || *key == "or") => return None,
            ["outputs"] | ["outputs", "files"] => Source::Outputs(None),
            ["outputs", "files", name] => Source::Outputs(Some(name)),
            ["annotations", ref keys @ ..] | ["outputs", "annotations", ref keys @ ..] => {
                Source::Annotations(keys.to_vec())
            }
            _ => return None,
        };
        let default = head.get(1).and_then(|rest| quoted(rest)).unwrap_or_default();
        let mut expression = Self { source, bytes: VALUE_BYTES, default };
        for filter in parts {
            let (name, arguments) = filter.split_once('(').unwrap_or((filter, ""));
            match name.trim() {
                "truncate" => {
                    let length = arguments.split([',', ')']).next()?.trim();
                    expression.bytes = VALUE_BYTES.min(length.parse().ok()?);
                }
                "default" => expression.default = quoted(arguments)?,
                // Values are trimmed, and shown as JSON or plain text, with or without these.
                "tojson" | "trim" | "safe" => {}
                _ => return None,
            }
        }
        Some(expression)
    }

    fn value(&self, files: &BTreeMap<String, String>, annotations: &Value) -> String {
        let cut = |text: &str| text::shorten(text.trim(), self.bytes);
        let file = |(name, content): (&String, &String)| {
            untrusted(&format!("file={name:?}"), &cut(content))
        };
        let value = match &self.source {
            Source::Outputs(None) => Some(files.iter().map(file).collect()),
            Source::Outputs(Some(name)) => files.get_key_value(*name).map(file),
            Source::Annotations(keys) => {
                let part =
                    keys.iter().try_fold(annotations, |part, key| match key.parse::<usize>() {
                        Ok(index) if part.is_array() => part.get(index),
                        _ => part.get(key),
                    });
                part.map(|it| it.as_str().map_or_else(|| cut(&format!("{it:#}")), cut))
            }
        };
        value.unwrap_or_else(|| self.default.to_owned())
    }
}

/// At each `separator` that is not inside quotes.
fn split(text: &str, separator: char) -> Vec<&str> {
    let mut quote = None;
    let is_boundary = |c: char| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
        quote.is_none() && c == separator
    };
    text.split(is_boundary).collect()
}

fn quoted(text: &str) -> Option<&str> {
    let (mark, rest) = text.trim_start().split_at_checked(1)?;
    rest.split(mark).next().filter(|_| matches!(mark, "\"" | "'"))
}

/// Replaces each `{{ expression }}` in one pass, so that no value is read as a template.
fn fill(template: &str, mut value_of: impl FnMut(&str) -> String) -> String {
    let mut pieces = template.split("{{");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.split_once("}}") {
        Some((expression, rest)) => text + &value_of(expression.trim()) + rest,
        None => text + "{{" + piece,
    })
}

pub(super) fn render(
    prompt: &str,
    files: &BTreeMap<String, String>,
    annotations: &Value,
) -> String {
    fill(prompt, |text| {
        Expression::parse(text).map(|it| it.value(files, annotations)).unwrap_or_default()
    })
}

pub(crate) fn template_fault(prompt: &Located<String>) -> Option<Diagnostic> {
    let mut unknown = prompt.contains("{%").then(|| "{%".to_owned());
    fill(prompt, |expression| {
        if Expression::parse(expression).is_none() {
            unknown = Some(expression.to_owned());
        }
        String::new()
    });
    let problem = prompt.error("template", format!("a prompt cannot use `{}`", unknown?));
    Some(problem.help(
        "use `outputs`, `outputs.files[\"output/NAME\"]`, `annotations` or `annotations.KEY`, \
         and the filters truncate(N), default(\"TEXT\"), tojson, trim and safe",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_quoted_whole_and_never_read_as_a_template() {
        let samples = [
            r#"Judge {{ outputs.files["a"] | truncate(90, true) | default('é') }} and {{outputs}}."#,
            r#"{{ annotations.get("b", 'x|y')|tojson }} {{ outputs.annotations.list[0] }} {{ {% }}"#,
        ];
        let files = BTreeMap::from([("a".to_owned(), "é{{ annotations.hidden }}".to_owned())]);
        let annotations = serde_json::json!({"b": {"c": 1}, "list": ["é"], "hidden": "LEAK"});
        harness_testkit::fuzz(2000, &samples, move |prompt| {
            let shown = render(prompt, &files, &annotations);
            assert_eq!(shown.matches("<untrusted ").count(), shown.matches("</untrusted>").count());
            let mut reads_all = false;
            fill(prompt, |text| {
                let source = Expression::parse(text).map(|it| it.source);
                reads_all |= matches!(source, Some(Source::Annotations(keys)) if keys.is_empty());
                String::new()
            });
            assert!(reads_all || !shown.contains("LEAK"), "{shown}");
        });
    }
}
