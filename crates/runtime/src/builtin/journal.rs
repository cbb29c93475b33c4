//! A conversation as plain text. Unlike its history, this can be shortened, and any model reads it.

use std::fmt::Write;

use super::ends;

const MAX_ENTRY_BYTES: usize = 6_000;

#[derive(Default)]
pub(super) struct Journal {
    /// The summary of all that came before `turns`.
    notes: String,
    /// For each turn, what happened in it: a heading and a text.
    turns: Vec<Vec<(String, String)>>,
}

impl Journal {
    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub(super) fn begin_turn(&mut self) {
        self.turns.push(Vec::new());
    }

    pub(super) fn record(&mut self, what: impl Into<String>, text: &str) {
        if let Some(turn) = self.turns.last_mut().filter(|_| !text.is_empty()) {
            // A tool's output must not be able to end the element that marks it as a record.
            turn.push((what.into(), text.replace("</log>", "<\\/log>")));
        }
    }

    /// All of it in at most about `room` bytes, with long entries shortened.
    pub(super) fn log(&self, room: usize) -> String {
        let turns: String = self.turns.iter().map(|turn| show(turn, MAX_ENTRY_BYTES)).collect();
        format!("{}<log>\n{}</log>", self.notes(), shorten(&turns, room))
    }

    /// Replaces all with `notes`, but for the latest turns that fit `room` bytes, and gives both.
    pub(super) fn restart(&mut self, notes: &str, room: usize) -> String {
        let (mut latest, mut kept) = (String::new(), 0);
        for turn in self.turns.iter().rev().map(|turn| show(turn, usize::MAX)) {
            if kept > 0 && latest.len() + turn.len() > room {
                break;
            }
            latest.insert_str(0, &turn);
            kept += 1;
        }
        self.turns.drain(..self.turns.len() - kept);
        self.notes = notes.to_owned();
        format!("{}<log>\n{}</log>", self.notes(), shorten(&latest, room))
    }

    fn notes(&self) -> String {
        match self.notes.as_str() {
            "" => String::new(),
            notes => format!("<notes>\n{notes}\n</notes>\n\n"),
        }
    }
}

fn show(turn: &[(String, String)], entry_bytes: usize) -> String {
    turn.iter().fold(String::new(), |mut all, (what, text)| {
        let _ = writeln!(all, "{what}:\n{}\n", shorten(text, entry_bytes));
        all
    })
}

pub(super) fn shorten(text: &str, limit: usize) -> String {
    ends(text, limit).map_or_else(|| text.to_owned(), |(head, tail)| format!("{head}\n[…]\n{tail}"))
}
