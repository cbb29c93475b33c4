//! The `read`, `edit` and `write` tools.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{MAX_OUTPUT_BYTES, Output, pictures};

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_LINE_BYTES: usize = 2_000;
/// Leaves room for one more line and the closing remark.
pub(super) const PAGE_BYTES: usize = MAX_OUTPUT_BYTES - 2 * MAX_LINE_BYTES;

#[derive(Deserialize)]
pub(super) struct Read {
    path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    path: PathBuf,
    old: String,
    new: String,
    all: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Content {
    path: PathBuf,
    content: String,
}

pub(super) enum Found {
    Text(String),
    Picture(Vec<u8>),
}

pub(super) fn read(Read { path, offset, limit }: Read) -> Result<Found, String> {
    let bytes = bytes_of(&path)?;
    // A text may begin as a GIF does.
    if bytes.contains(&0) && pictures::media_type(&bytes).is_some() {
        return Ok(Found::Picture(bytes));
    }
    let text = decode(&path, &bytes)?;
    let (first, count) = (offset.unwrap_or(1).max(1), text.lines().count());
    if first > count.max(1) {
        return Err(format!("{} has only {count} lines.", path.display()));
    }
    let mut page = String::new();
    for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
        if page.len() > PAGE_BYTES || limit.is_some_and(|limit| number - first >= limit) {
            let _ = write!(page, "[the file has {count} lines; continue with offset {number}]");
            break;
        }
        let _ = writeln!(page, "{number}\t{}", clipped(line));
    }
    Ok(Found::Text(page))
}

pub(super) fn edit(Edit { path, old, new, all }: Edit) -> Output {
    let name = path.display();
    let text = String::from_utf8(bytes_of(&path)?)
        .map_err(|_| format!("{name} is not UTF-8; change it with bash."))?;
    if old.is_empty() || old == new {
        return Err("old must not be empty, and must differ from new.".into());
    }
    // A model sees and writes bare line feeds, whatever the file has.
    let crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let in_crlf = match old.contains('\n') {
        true => text.contains(&crlf(&old)),
        false => text.matches("\r\n").count() * 2 > text.matches('\n').count(),
    };
    let (old, new) = if in_crlf { (crlf(&old), crlf(&new)) } else { (old, new) };
    let places: Vec<usize> = text.match_indices(&old).map(|(at, _)| at).collect();
    let line_of = |at: &usize| (text[..*at].matches('\n').count() + 1).to_string();
    let lines = places.iter().take(10).map(line_of).collect::<Vec<_>>().join(", ");
    match places.len() {
        0 => Err(format!("old does not occur in {name}. {}", nearest(&text, &old))),
        count if count > 1 && all != Some(true) => Err(format!(
            "old occurs {count} times in {name}, at lines {lines}. Include more of the text \
             around it, or set all."
        )),
        count => {
            save(&path, &text.replace(&old, &new))?;
            Ok(format!("Replaced {count} in {name}, at line {lines}."))
        }
    }
}

pub(super) fn write(Content { path, content }: Content) -> Output {
    save(&path, &content)?;
    Ok(format!("Wrote {} bytes to {}.", content.len(), path.display()))
}

/// The lines that `old` was most likely meant to match: those that agree with most of its lines
/// when white space is ignored.
fn nearest(text: &str, old: &str) -> String {
    let squeeze = |line: &str| line.split_whitespace().collect::<String>();
    let wanted: Vec<String> = old.trim().lines().take(40).map(squeeze).collect();
    let lines: Vec<String> = text.lines().map(squeeze).collect();
    let agreement = |start: &usize| {
        let pairs = wanted.iter().zip(&lines[*start..]);
        pairs.filter(|(wanted, line)| line.contains(*wanted)).map(|(w, _)| w.len()).sum::<usize>()
    };
    let Some(start) = (0..lines.len()).rev().max_by_key(agreement).filter(|s| agreement(s) > 0)
    else {
        return "Nothing like it does either: read the file again.".into();
    };
    let shown = (1..).zip(text.lines()).skip(start).take(wanted.len());
    let shown: String =
        shown.map(|(number, line)| format!("\n{number}\t{}", clipped(line))).collect();
    format!("It must match exactly, white space included. The nearest text is:{shown}")
}

pub(super) fn clipped(line: &str) -> String {
    match line.split_at(line.floor_char_boundary(MAX_LINE_BYTES)) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start}[{} more bytes in this line: use bash]", rest.len()),
    }
}

pub(super) fn text_of(path: &Path) -> Output {
    decode(path, &bytes_of(path)?)
}

fn decode(path: &Path, bytes: &[u8]) -> Output {
    if bytes.contains(&0) {
        return Err(format!("{} is a binary file of {} bytes.", path.display(), bytes.len()));
    }
    Ok(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned())
}

fn bytes_of(path: &Path) -> Result<Vec<u8>, String> {
    let name = path.display();
    let failed = |error| format!("Cannot read {name}: {error}.");
    match fs::metadata(path).map_err(failed)? {
        file if file.is_dir() => Err(format!("{name} is a directory: use ls.")),
        file if !file.is_file() => Err(format!("{name} is not a regular file.")),
        file if file.len() > MAX_FILE_BYTES => {
            Err(format!("{name} is larger than {} MiB: use bash.", MAX_FILE_BYTES >> 20))
        }
        _ => fs::read(path).map_err(failed),
    }
}

fn save(path: &Path, content: &str) -> Result<(), String> {
    if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
        return Err(format!("{} is not a regular file.", path.display()));
    }
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| fs::write(path, content));
    written.map_err(|error| format!("Cannot write {}: {error}.", path.display()))
}
