//! Notes in files and folders.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{LARGEST_NOTE, MOST_NOTES};
use crate::Error;
use jiff::civil::Date;

use super::Document;

const EXTENSIONS: [&str; 4] = ["md", "markdown", "txt", "vtt"];

/// Newest first: by the date in a file's name, since a checkout gives every file the same time.
pub(super) fn read(base: &Path, paths: &[PathBuf]) -> Result<Vec<Document>, Error> {
    let mut files = Vec::new();
    for path in paths {
        let unreadable =
            |error| Error::Usage(format!("SCRIBE_NOTES names {}: {error}", path.display()));
        files.extend(list(&base.join(path)).map_err(unreadable)?);
    }
    files.sort_by_cached_key(|file| std::cmp::Reverse((date_in(file), file.clone())));
    files.dedup();
    let document = |file: &PathBuf| {
        let mut bytes = Vec::new();
        let read = File::open(file)
            .and_then(|file| file.take(LARGEST_NOTE as u64 + 1).read_to_end(&mut bytes));
        let content = read.map(|_| bytes).map_err(|error| error.to_string());
        Document { date: date_in(file).map(|date| date.to_string()), url: None, content }
    };
    Ok(files.iter().take(MOST_NOTES).map(document).collect())
}

fn list(path: &Path) -> io::Result<Vec<PathBuf>> {
    if fs::metadata(path)?.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let (entry, is) = (entry?, |file: &Path, kind| {
            file.extension().is_some_and(|e| e.eq_ignore_ascii_case(kind))
        });
        // A link in a checked-out folder could point at any file of this machine.
        if entry.file_type()?.is_file() && EXTENSIONS.iter().any(|kind| is(&entry.path(), kind)) {
            files.push(entry.path());
        }
    }
    Ok(files)
}

fn date_in(file: &Path) -> Option<Date> {
    let name = file.file_name()?.to_str()?;
    name.char_indices().find_map(|(at, _)| name.get(at..at + "2000-01-01".len())?.parse().ok())
}
