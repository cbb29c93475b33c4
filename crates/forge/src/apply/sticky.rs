//! The body of a sticky comment: the newest text, then earlier ones as collapsed blocks.

use harness_model::marker::{Marker, Namespace};
use harness_model::text;

/// The newest text of a body that we wrote, without its marker and history.
pub fn current_text(body: &str) -> &str {
    Sticky::parse(body).text
}

pub(super) struct Sticky<'a> {
    run: Option<String>,
    text: &'a str,
    /// Newest first, each from its sentinel line on.
    history: Vec<&'a str>,
}

impl<'a> Sticky<'a> {
    pub(super) fn parse(body: &'a str) -> Self {
        let (marker, rest) = Marker::split(body).unwrap_or((Marker::default(), body));
        // A code block may hold a line that looks like a sentinel.
        let blocks = text::find_outside_code(rest, "\n<!-- ").into_iter().map(|at| at + 1);
        let blocks = blocks.filter(|at| run_of_history(&rest[*at..]).is_some());
        let starts: Vec<usize> = std::iter::once(0).chain(blocks).chain([rest.len()]).collect();
        let mut parts = starts.windows(2).map(|pair| rest[pair[0]..pair[1]].trim_end());
        let text = parts.next().unwrap_or_default();
        Self { run: marker.stamp.map(|stamp| stamp.run), text, history: parts.collect() }
    }

    /// Whether a run's text is here, on top or in the history.
    pub(super) fn holds(&self, run: &str) -> bool {
        self.run.as_deref() == Some(run)
            || self.history.iter().any(|block| run_of_history(block) == Some(run))
    }

    /// `newest` above everything that is here, less the oldest blocks that do not fit.
    pub(super) fn below(&self, mut newest: String, namespace: Namespace, limit: usize) -> String {
        let run = self.run.as_deref().filter(|run| run.bytes().all(|b| b.is_ascii_alphanumeric()));
        let displaced = format!(
            "<!-- {namespace}:previous {} -->\n<details>\n<summary>Previous run</summary>\n\n{}\n\n</details>",
            run.unwrap_or("unknown"),
            text::contained(self.text),
        );
        for block in std::iter::once(displaced.as_str()).chain(self.history.iter().copied()) {
            if newest.len() + 2 + block.len() > limit {
                break;
            }
            newest = newest + "\n\n" + block;
        }
        newest
    }
}

/// The run that a history block came from, if `text` starts with a sentinel.
pub(crate) fn run_of_history(text: &str) -> Option<&str> {
    let (namespace, rest) = text.lines().next()?.strip_prefix("<!-- ")?.split_once(":previous ")?;
    Namespace::ALL
        .iter()
        .any(|known| known.as_str() == namespace)
        .then(|| rest.strip_suffix(" -->"))?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(run: &str, text: &str) -> String {
        format!(
            "<!-- harness:s -->\n<!-- harness:v1 agent=a target=t run={run} effect=e -->\n{text}"
        )
    }

    fn update(old: &str, run: &str, text: &str, limit: usize) -> String {
        Sticky::parse(old).below(body(run, text), Namespace::Harness, limit)
    }

    #[test]
    fn history_stays_flat_around_nested_details_and_quoted_sentinels() {
        let first = "<details>\n\none\n\n</details>\n\n```\n<!-- harness:previous r9 -->\n```";
        let third = update(&update(&body("r1", first), "r2", "two", 9999), "r3", "three", 9999);
        let sticky = Sticky::parse(&third);
        assert_eq!(sticky.text, "three");
        assert_eq!(sticky.history.len(), 2);
        assert!(sticky.history[1].contains(first));
        assert!(sticky.holds("r1") && sticky.holds("r3") && !sticky.holds("r9"));
    }

    #[test]
    fn the_oldest_history_goes_first() {
        let second = update(&body("r1", &"old ".repeat(50)), "r2", "two", 9999);
        let third = update(&second, "r3", "three", 300);
        assert!(third.len() <= 300 && third.contains("two") && !third.contains("old"), "{third}");
    }
}
