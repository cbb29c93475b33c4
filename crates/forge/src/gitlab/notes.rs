//! Notes, which hold an item's comments, its reviews and much of its history.

use gitlab::api::common::SortOrder;
use gitlab::api::projects::issues::notes::IssueNotes;
use gitlab::api::projects::merge_requests::notes::MergeRequestNotes;
use harness_model::Item;
use harness_model::tracker::{Comment, Happened};
use jiff::Timestamp;
use pulldown_cmark::{Event, Parser, Tag};
use serde::Deserialize;

use super::{GitLab, shapes};
use crate::Result;
use crate::forge::Forge;

/// GitLab takes a million characters. The rest is room for escapes and a review's heading.
pub(super) const BODY_LIMIT: usize = 900_000;

#[derive(Deserialize)]
pub(super) struct Note {
    pub id: u64,
    pub body: Option<String>,
    author: Option<shapes::User>,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// GitLab wrote it, about something that its author did.
    #[serde(default)]
    pub system: bool,
    internal: Option<bool>,
    confidential: Option<bool>,
    pub resolved: Option<bool>,
    pub position: Option<Position>,
}

#[derive(Deserialize)]
pub(super) struct Position {
    pub new_path: Option<String>,
    pub new_line: Option<u64>,
    pub old_line: Option<u64>,
}

impl Note {
    /// Whether all who see its item see it. Nothing else may reach an agent that answers there.
    pub(super) fn is_open(&self) -> bool {
        self.internal != Some(true) && self.confidential != Some(true)
    }
}

impl GitLab {
    /// Oldest first.
    pub(super) async fn notes(&self, item: &Item) -> Result<Vec<Note>> {
        let call = on_item!(item, IssueNotes | MergeRequestNotes, sort(SortOrder::Ascending));
        let mut notes: Vec<Note> = self.api.list(call).await?;
        notes.retain(Note::is_open);
        notes.sort_by_key(|note| note.id);
        notes.dedup_by_key(|note| note.id);
        Ok(notes)
    }

    pub(super) fn comment(&self, item: &Item, note: Note) -> Comment {
        Comment {
            id: note.id,
            author: shapes::user(note.author),
            body: note.body.unwrap_or_default(),
            url: format!("{}#note_{}", super::Entry.item_url(&self.server, item), note.id),
            created_at: note.created_at,
            updated_at: note.updated_at,
        }
    }
}

/// What a system note records, where no other part of the API does.
pub(super) fn happened(note: &str) -> Option<Happened> {
    let note = note.trim_start_matches("<p>").trim_start_matches("<div>");
    if let Some(titles) = note.strip_prefix("changed title from ") {
        return Some(Happened::Renamed(earlier_title(titles)));
    }
    match note.split_whitespace().collect::<Vec<_>>()[..] {
        ["changed", "the", "description", ..] => Some(Happened::BodyEdited),
        ["assigned", "to", login, ..] => {
            Some(Happened::Assigned(login.trim_matches(['@', ',']).to_owned()))
        }
        ["added", _, "commit" | "commits", ..] => Some(Happened::Pushed),
        ["marked", "this", "merge", "request", "as", "**ready**"] => Some(Happened::MarkedReady),
        _ => None,
    }
}

/// The two titles come as an inline diff: in Markdown, or on newer servers in HTML.
fn earlier_title(titles: &str) -> String {
    match titles.strip_prefix("**").and_then(|titles| titles.split_once("** to **")) {
        Some((title, _)) => title.replace("{-", "").replace("-}", ""),
        None => {
            let title = titles.split("</code>").next().unwrap_or_default();
            title.split('<').filter_map(|part| Some(part.split_once('>')?.1)).collect()
        }
    }
}

/// The text as GitLab will scan it, with no line that it would run as a quick action. The guard
/// has seen to prose, but GitLab deletes every CR first and has its own idea of a code span.
pub(super) fn inert(markdown: &str) -> String {
    let mut text = markdown.replace('\r', "");
    let slashes = text.match_indices('/').map(|(at, _)| at);
    let slashes: Vec<_> = slashes.filter(|at| *at == 0 || text[..*at].ends_with('\n')).collect();
    let code: Vec<_> = Parser::new(if slashes.is_empty() { "" } else { &text })
        .into_offset_iter()
        .filter_map(|(event, range)| match event {
            Event::Start(Tag::CodeBlock(_)) => Some((range, "")),
            // Markdown drops the space, so the span reads as it did.
            Event::Code(_) => Some((range, " ")),
            _ => None,
        })
        .collect();
    for at in slashes.into_iter().rev() {
        let around = code.get(code.partition_point(|(range, _)| range.end <= at));
        let around = around.filter(|(range, _)| range.contains(&at));
        text.insert_str(at, around.map_or("\\", |(_, escape)| escape));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_code_block_keeps_a_leading_slash() {
        assert_eq!(inert("/merge\r\n\r/close src/merge"), "\\/merge\n\\/close src/merge");
        assert_eq!(inert("`a\n/merge`\n```\n/merge\n```"), "`a\n /merge`\n```\n/merge\n```");
    }

    #[test]
    fn any_note_is_read_and_only_gains_escapes() {
        let samples =
            ["changed title from **A {-b-}** to **c**", "`a\n/merge`\r\n```\n/x\n```\n/é"];
        harness_testkit::fuzz(2000, &samples, |text| {
            happened(text);
            let letters = |text: &str| text.replace(['\r', '\\', ' '], "");
            assert_eq!(letters(&inert(text)), letters(text));
        });
    }

    #[test]
    fn reads_both_forms_of_a_changed_title() {
        for note in [
            "changed title from **A {-bug-}** to **A {+crash+}**",
            r#"<p>changed title from <code class="idiff">A <span class="idiff left right deletion">bug</span></code> to <code class="idiff">A crash</code></p>"#,
        ] {
            assert_eq!(happened(note), Some(Happened::Renamed("A bug".into())));
        }
    }
}
