//! Self-contained pages. They hold no script and load nothing, and their policy forbids both.

use std::fmt::{self, Display, Write};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use harness_model::activity::{Action, Activity};
use harness_model::text;

const STYLE: &str = include_str!("html.css");
const HEADLINE_BYTES: usize = 120;

/// Shows as itself in an element or a quoted attribute, of HTML or XML.
pub struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            '\n' | '\t' | '\r' => f.write_char(c),
            // XML has no way to write most of these, and the rest would reorder the text around them.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                f.write_char('\u{fffd}')
            }
            c if c.is_control() => f.write_char('\u{fffd}'),
            c => f.write_char(c),
        })
    }
}

/// `body` is markup, in which everything of someone else's went through [`Text`].
pub fn page(title: &str, body: &str) -> String {
    let title = Text(title);
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style></head>\n\
         <body><h1>{title}</h1>\n{body}</body></html>\n"
    )
}

/// A labelled text that opens on a click.
pub fn folded(class: &'static str, label: &str, content: &str) -> String {
    let headline = text::truncate(content.lines().next().unwrap_or_default(), HEADLINE_BYTES);
    let (label, headline, content) = (Text(label), Text(headline), Text(content));
    format!(
        "<details><summary><b class=\"{class}\">{label}</b> <code>{headline}</code></summary>\
         <pre>{content}</pre></details>\n"
    )
}

pub fn transcript(activities: &[Activity]) -> String {
    let entry = |Activity { by, action }: &Activity| {
        let by = by.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        let said =
            |class, text| format!("<p class=\"said {class}\">{}{}</p>\n", Text(&by), Text(text));
        match action {
            Action::Text { text } => said("", text),
            Action::Notice { text } => said("warn", text),
            Action::Failed { reason } => said("fail", reason),
            Action::Thinking { text } => folded("dim", &format!("{by}thinking"), text),
            Action::ToolCall { name, input, .. } => {
                let command = input["command"].as_str().map(str::to_owned);
                folded("", &format!("{by}{name}"), &command.unwrap_or_else(|| input.to_string()))
            }
            Action::ToolResult { output, is_error: false, .. } => folded("dim", "output", output),
            Action::ToolResult { output, .. } => folded("fail", "error", output),
        }
    };
    format!(
        "<div class=\"transcript\">\n{}</div>\n",
        activities.iter().map(entry).collect::<String>()
    )
}

/// The activities in the first `limit` bytes of a run's transcript, and a notice if there are more.
pub fn read_transcript(run_dir: &Path, limit: u64) -> Vec<Activity> {
    let path = run_dir.join(crate::run_dir::TRANSCRIPT);
    let Some(facts) = path.symlink_metadata().ok().filter(|facts| facts.is_file()) else {
        return Vec::new();
    };
    let lines = std::fs::File::open(path).map(|file| BufReader::new(file.take(limit)).lines());
    let lines = lines.into_iter().flatten().map_while(Result::ok);
    let rest = (facts.len() > limit).then(|| {
        let text = format!("The transcript is cut here, at {} KiB.", limit >> 10);
        Activity { by: None, action: Action::Notice { text } }
    });
    lines.filter_map(|line| serde_json::from_str(&line).ok()).chain(rest).collect()
}
