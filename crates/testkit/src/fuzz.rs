//! Arbitrary text and damaged samples, for parsers that must neither panic nor hang.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, TestRunner};

/// Far more than any case needs on a busy machine, and far less than a parser takes that has
/// begun to backtrack.
const PATIENCE: Duration = Duration::from_secs(30);
/// The binary parses on its main thread.
const MAIN_STACK: usize = 8 << 20;
#[rustfmt::skip]
const SPLINTERS: [&str; 30] = [
    "\n", "\r", "\t", "\0", " ", "\u{feff}", "é", "İ", "\u{1F980}", "\\", "\"", "%", "%ff", "/", "..",
    "-1", "0", "4294967296", "18446744073709551615", "1e999", "null", "[", "{", "[]", "{}", "---\n",
    "-->", "*", "&a ", "`",
];

/// Arbitrary text, or a sample after a few cuts, insertions, repetitions and grafts.
fn texts(samples: &[&str]) -> impl Strategy<Value = String> + use<> {
    let sample = select(samples.iter().map(|it| it.chars().collect()).collect::<Vec<Vec<char>>>());
    let edit = (0..6_u8, any::<Index>(), 0..12_usize, select(&SPLINTERS[..]), sample.clone());
    let damaged = (sample, vec(edit, 1..5)).prop_map(|(mut text, edits)| {
        for (kind, at, length, splinter, other) in edits {
            let start = at.index(text.len() + 1);
            let end = text.len().min(start + length);
            let (range, new) = match kind {
                0 => (start..end, Vec::new()),
                1 => (start..start, splinter.chars().collect()),
                2 => (start..end, splinter.chars().collect()),
                3 => (start..end, text[start..end].repeat(length * length * 4)),
                4 => (start..start, other[at.index(other.len())..].to_vec()),
                _ => (start..text.len(), Vec::new()),
            };
            text.splice(range, new);
        }
        text.into_iter().collect()
    });
    prop_oneof![1 => vec(any::<char>(), 0..200).prop_map(String::from_iter), 7 => damaged]
}

/// Fails with the smallest text on which `read` panics, or the first on which it does not end.
/// `PROPTEST_CASES` replaces `cases`.
#[track_caller]
pub fn fuzz(cases: u32, samples: &[&str], read: impl Fn(&str) + Send + Sync + 'static) {
    let asked = std::env::var("PROPTEST_CASES").ok().and_then(|text| text.parse().ok());
    let config =
        Config { cases: asked.unwrap_or(cases), failure_persistence: None, ..Config::default() };
    let (read, hung) = (Arc::new(read), std::cell::Cell::new(false));
    samples.iter().for_each(|sample| read(sample));
    let outcome = TestRunner::new(config).run(&texts(samples), |text| {
        // Shrinking a hang would only start more of them.
        if hung.get() {
            return Ok(());
        }
        let (read, (done, ended)) = (read.clone(), mpsc::channel());
        let case = move || {
            read(&text);
            done.send(()).ok()
        };
        std::thread::Builder::new().stack_size(MAIN_STACK).spawn(case).unwrap();
        let ended = ended.recv_timeout(PATIENCE);
        hung.set(ended == Err(mpsc::RecvTimeoutError::Timeout));
        ended.map_err(|_| TestCaseError::fail(if hung.get() { "it hangs" } else { "it panics" }))
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
