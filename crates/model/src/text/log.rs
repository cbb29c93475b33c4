//! Text for a terminal or a CI log, where escapes and runner commands must not act.

use super::visible;

/// One line that no terminal or runner obeys, even when it is joined to another such line.
pub fn log_line(text: &str) -> String {
    let mut line = visible(&without_colours(text)).replace("\r\n", " ").replace(['\r', '\n'], " ");
    for (live, inert) in [("##[", "## ["), ("##vso[", "## vso[")] {
        line = line.replace(live, inert);
    }
    for code in ["0A", "0a", "0D", "0d"] {
        line = line.replace(&format!("%{code}"), &format!("% {code}"));
    }
    // `::` starts a command only where a word starts, so `std::string` can stay.
    let mut inert = String::with_capacity(line.len());
    let mut in_word = false;
    for (at, c) in line.char_indices() {
        inert.push(c);
        if c == ':' && !in_word && line[at + 1..].starts_with(':') {
            inert.push(' ');
        }
        in_word = !c.is_whitespace() && (c != ':' || in_word);
    }
    if inert.trim_start() == ":" || inert.ends_with("##") {
        inert.push(' ');
    }
    inert
}

/// The same for text that keeps its lines.
pub fn log_block(text: &str) -> String {
    text.split('\n')
        .map(|line| log_line(line.trim_end_matches('\r')))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Drops whole `ESC [` sequences, whose tails would otherwise litter the text.
fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| {
        let tail = piece.trim_start_matches(|c| matches!(c, '0'..='?'));
        tail.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(tail)
    });
    std::iter::once(first).chain(rest).collect()
}
