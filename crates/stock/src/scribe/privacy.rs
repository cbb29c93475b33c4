//! Taking people and secrets out of notes, and keeping them out of what is posted.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use harness_model::mask::{Masker, REDACTED};
use harness_model::text;
use regex::Regex;

const ATTENDEE: &str = "[attendee]";
const MOST_NAMES: usize = 500;
const NAME: &str = r"\p{Lu}[\p{Ll}'’.-]+(?:\p{Lu}\p{Ll}+)?";
/// Words that start a bullet as a name would.
const TOPICS: [&str; 16] = [
    "action", "agenda", "blocker", "context", "date", "decided", "decision", "next", "note",
    "open", "outcome", "question", "risk", "status", "summary", "todo",
];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a tested pattern")
}

/// What may not be published, besides the shapes that the masker knows.
static SENSITIVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?xi-u) [a-z0-9._%+-]+ @ [a-z0-9-]+ (?:\.[a-z0-9-]+)* \.[a-z]{2,}
        | \b \d{3}-\d{2}-\d{4} \b
        | -----BEGIN[\ a-z]*PRIVATE\ KEY
        | (?:api[\ _-]?key|token|secret|password|private_key_id) ["']? \ * [:=] \ * ["']? [!-~]{20,}
        | bearer [\ :=]+ [\w.~+/=-]{20,}"#,
    )
});

/// Phone, card and IPv4 numbers. Harmless numbers look the same, so they reject nothing.
static NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) \b \d (?:[\ -]?\d){12,18} \b
        | \+ \d (?:[\ ().-]{0,2}\d){7,14} \b
        | (?: \(\d{3}\)\ ? | \b\d{3}[\ .-] ) \d{3} [\ .-] \d{4} \b
        | \b \d{1,3} (?:\.\d{1,3}){3} \b",
    )
});

static ROSTER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^[\s#*_>-]*(?:invitees?|invited|attendees?|participants?|hosts?|organi[sz]ers?)\b[*_:]*(.*)",
    )
});
static FULL_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{NAME}(?: {NAME})?")));
static BRACKETED: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"\[{NAME}(?:,? {NAME})*\](\(?)")));
static SPEAKER: LazyLock<Regex> = LazyLock::new(|| {
    let verbs = "will|said|asked|agreed|noted|proposed|suggested|raised|explained|mentioned";
    pattern(&format!(
        r"^\s*[-*•+] +(?:\[.\] +)?\**({NAME}(?: {NAME}){{0,2}})\**(?::| (?:{verbs})\b)"
    ))
});

pub(super) fn is_sensitive(text: &str) -> bool {
    SENSITIVE.is_match(text) || Masker::default().mask(text) != text
}

/// Notes as the model may see them.
pub(super) fn scrub(notes: &str) -> String {
    let notes = text::visible(notes).replace(['\u{200C}', '\u{200D}'], "");
    let notes = if notes.starts_with("WEBVTT") { captions(&notes) } else { notes };
    let notes = Masker::default().mask(&notes);
    let (mut kept, mut names, mut in_roster) = (String::new(), BTreeSet::new(), false);
    let mut after_heading = false;
    for line in notes.lines().take_while(|line| !starts_transcript(line)) {
        let listed = ROSTER.captures(line).and_then(|found| found.get(1)).map(|rest| rest.as_str());
        let continued = in_roster && !line.trim().is_empty() && !line.starts_with('#');
        match listed.or(continued.then_some(line)) {
            Some(people) => {
                after_heading = people.trim().is_empty();
                in_roster = continued || after_heading;
                names.extend(FULL_NAME.find_iter(people).map(|name| name.as_str()));
            }
            None => {
                // A heading such as `## Attendees` may have a blank line before its list.
                in_roster &= line.trim().is_empty() && after_heading;
                kept += &without_speaker(line);
                kept.push('\n');
            }
        }
    }
    let kept = SENSITIVE.replace_all(&kept, REDACTED);
    let kept = NUMBERS.replace_all(&kept, REDACTED);
    let kept = BRACKETED.replace_all(&kept, |found: &regex::Captures| match &found[1] {
        "(" => found[0].to_owned(),
        _ => ATTENDEE.to_owned(),
    });
    without_names(&kept, &names)
}

fn starts_transcript(line: &str) -> bool {
    line.trim_start_matches(['#', '*', ' ']).starts_with("Details")
}

fn without_speaker(line: &str) -> String {
    let speaker = SPEAKER.captures(line).and_then(|found| found.get(1)).filter(|name| {
        let first = name.as_str().split(' ').next().unwrap_or_default().to_lowercase();
        let is_word = ["we", "it", "they", "this"].contains(&first.as_str());
        !is_word
            && !TOPICS.contains(&first.trim_end_matches('s'))
            && !TOPICS.contains(&first.as_str())
    });
    match speaker {
        Some(name) => format!("{}{ATTENDEE}{}", &line[..name.start()], &line[name.end()..]),
        None => line.to_owned(),
    }
}

/// Those on the roster are also named in running text, in full or by one of their names.
fn without_names(text: &str, names: &BTreeSet<&str>) -> String {
    let words =
        names.iter().flat_map(|name| name.split(' ')).map(|word| word.trim_end_matches('.'));
    let words: Vec<_> =
        words.filter(|word| word.len() > 2).take(MOST_NAMES).map(regex::escape).collect();
    let any = words.join("|");
    match Regex::new(&format!(r"\b(?:{any})(?: (?:{any}))*\b")) {
        Ok(named) if !words.is_empty() => named.replace_all(text, ATTENDEE).into_owned(),
        _ => text.to_owned(),
    }
}

/// The spoken lines of a WebVTT file, as bullets whose speakers are then removed like any other.
fn captions(file: &str) -> String {
    let (mut spoken, mut in_cue) = (String::new(), false);
    for line in file.lines() {
        if in_cue && !line.trim().is_empty() {
            // Tags hold the speaker's name.
            let words =
                line.split('<').map(|part| part.split_once('>').map_or(part, |(_, words)| words));
            spoken += &format!("- {}\n", words.collect::<String>());
        }
        in_cue = line.contains("-->") || in_cue && !line.trim().is_empty();
    }
    spoken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_and_secrets_are_taken_out() {
        let key = format!(
            "-----BEGIN {0}-----\r\n{1}\r\n-----END {0}-----",
            "PRIVATE KEY",
            "Ab1".repeat(20)
        );
        let notes = format!(
            "Sync, 2026-03-04\r\n## Attendees\r\n\r\n- Zoë Quill\r\n- Omar Vance\r\n\r\nHost: Ida Brand\r\n\
             * Lee Park: call 415-555-0134 or +44 20 7946 0958\r\n* Decision: Zoë ships v1.2.3 [Kim Roe] [Docs](x)\r\n\
             Hosting at 10.0.0.7, a\u{200B}@example.com, 078-05-1120, 4111 1111 1111 1111\r\n\
             password = {}\r\n{key}\r\nDetails\r\nthe transcript",
            "x".repeat(20)
        );
        let expected = "Sync, 2026-03-04\n\n\n* [attendee]: call [REDACTED] or [REDACTED]\n\
            * Decision: [attendee] ships v1.2.3 [attendee] [Docs](x)\n\
            Hosting at [REDACTED], [REDACTED], [REDACTED], [REDACTED]\n[REDACTED]\n[REDACTED]\n";
        assert_eq!(scrub(&notes), expected);
    }

    #[test]
    fn a_list_of_attendees_is_taken_out_after_a_host_too() {
        let notes = "Host: Ida Brand\n\n## Attendees\n\n- Zoë Quill\n\nShip it, says Zoë.\n";
        assert_eq!(scrub(notes), "\n\n\nShip it, says [attendee].\n");
    }

    #[test]
    fn captions_lose_their_times_and_speakers() {
        let file = "\u{FEFF}WEBVTT\n\n1\n00:01.000 --> 00:02.000\n<v Zoë Quill>Ship it.</v>\n\n\
            00:02.000 --> 00:03.000\nOmar Vance: Agreed.\n";
        assert_eq!(scrub(file), "- Ship it.\n- [attendee]: Agreed.\n");
    }
}
