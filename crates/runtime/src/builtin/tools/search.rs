//! The `grep`, `find` and `ls` tools.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use regex::Regex;
use serde::Deserialize;

use super::Output;
use super::files::{PAGE_BYTES, clipped, text_of};

const MAX_LINES: usize = 400;
const MAX_CONTEXT: usize = 20;

#[derive(Deserialize)]
pub(super) struct Search {
    pattern: String,
    path: Option<PathBuf>,
    glob: Option<String>,
    context: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Folder {
    path: Option<PathBuf>,
}

pub(super) fn grep(Search { pattern, path, glob, context }: Search) -> Output {
    let pattern = Regex::new(&pattern).map_err(|error| error.to_string())?;
    let remark = match context > Some(MAX_CONTEXT) {
        true => format!("[context is limited to {MAX_CONTEXT} lines: use read for more]\n"),
        false => String::new(),
    };
    let context = context.unwrap_or(0).min(MAX_CONTEXT);
    let found = walk(path, glob.as_deref())?.flat_map(|file| {
        let text = text_of(&file).unwrap_or_default();
        matches(&file, &text, &pattern, context)
    });
    Ok(remark + &page(found, "narrow the pattern, the path or the glob"))
}

pub(super) fn find(Search { pattern, path, .. }: Search) -> Output {
    let files = walk(path, Some(&pattern))?.map(|file| file.display().to_string());
    Ok(page(files, "narrow the pattern or the path"))
}

pub(super) fn list(Folder { path }: Folder) -> Output {
    let path = root(path)?;
    let entries = path.read_dir().map_err(|e| format!("Cannot list {}: {e}.", path.display()))?;
    let name = |entry: std::fs::DirEntry| {
        let mark = if entry.path().is_dir() { "/" } else { "" };
        format!("{}{mark}", entry.file_name().display())
    };
    let mut names: Vec<String> = entries.flatten().map(name).collect();
    names.sort();
    Ok(page(names.into_iter(), "use find with a pattern"))
}

/// In grep's form: `file:line:` for a match, `file-line-` for its context.
fn matches(file: &Path, text: &str, pattern: &Regex, context: usize) -> Vec<String> {
    let lines: Vec<(&str, bool)> =
        text.lines().map(|line| (line, pattern.is_match(line))).collect();
    let near_a_match = |at: &usize| {
        let around = at.saturating_sub(context)..(at + context + 1).min(lines.len());
        lines[around].iter().any(|(_, matched)| *matched)
    };
    let show = |at: usize| {
        let (line, matched) = lines[at];
        let mark = if matched { ':' } else { '-' };
        format!("{}{mark}{}{mark}{}", file.display(), at + 1, clipped(line))
    };
    (0..lines.len()).filter(near_a_match).take(MAX_LINES + 1).map(show).collect()
}

fn root(path: Option<PathBuf>) -> Result<PathBuf, String> {
    let path = path.filter(|path| !path.as_os_str().is_empty()).unwrap_or_else(|| ".".into());
    path.metadata().map_err(|error| format!("Cannot read {}: {error}.", path.display()))?;
    Ok(path)
}

/// The files that git would not ignore, in order. A glob may match at any depth.
fn walk(
    path: Option<PathBuf>,
    glob: Option<&str>,
) -> Result<impl Iterator<Item = PathBuf>, String> {
    let glob = glob.filter(|glob| !glob.is_empty()).unwrap_or("*");
    let glob = format!("**/{}", glob.trim_start_matches("./").trim_start_matches('/'));
    let glob =
        GlobBuilder::new(&glob).literal_separator(true).build().map_err(|e| e.to_string())?;
    let glob = glob.compile_matcher();
    let entries = ignore::WalkBuilder::new(root(path)?)
        .hidden(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .sort_by_file_name(Ord::cmp)
        .build()
        .flatten();
    Ok(entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned())
        .filter(move |file| glob.is_match(file)))
}

/// Stops the search once a page is full, and says how to see the rest.
fn page(lines: impl Iterator<Item = String>, advice: &str) -> String {
    let mut page = String::new();
    for (count, line) in lines.enumerate() {
        if count == MAX_LINES || page.len() > PAGE_BYTES {
            return format!("{page}[there are more: {advice}]");
        }
        page.extend([&line, "\n"]);
    }
    if page.is_empty() { "Nothing found.".to_owned() } else { page }
}
