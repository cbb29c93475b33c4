//! Reading meeting notes for the scribe agent.

mod drive;
mod files;

use async_trait::async_trait;
use harness_stock::Error;
use harness_stock::scribe::{Fetched, LARGEST_NOTE, Note, NoteQuery, NoteSource};

use crate::Host;

#[async_trait]
impl NoteSource for Host {
    async fn fetch(&self, query: &NoteQuery) -> Result<Fetched, Error> {
        let documents = match query {
            NoteQuery::Paths(paths) => files::read(&self.current_dir, paths)?,
            NoteQuery::Drive { names, created_after } => {
                drive::read(self, names, *created_after).await?
            }
        };
        let mut fetched = Fetched::default();
        for (index, Document { date, url, content }) in documents.into_iter().enumerate() {
            match content.and_then(text) {
                Ok(text) => fetched.notes.push(Note {
                    date,
                    url,
                    text: self.masker.mask(&text).into_owned(),
                }),
                Err(why) => {
                    fetched.skipped.push(format!("document {} was skipped: {why}", index + 1))
                }
            }
        }
        Ok(fetched)
    }
}

struct Document {
    date: Option<String>,
    url: Option<String>,
    /// Cut just past the limit, or why it could not be read.
    content: Result<Vec<u8>, String>,
}

fn text(bytes: Vec<u8>) -> Result<String, String> {
    if bytes.len() > LARGEST_NOTE {
        return Err(format!("it is over {} MiB", LARGEST_NOTE >> 20));
    }
    let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as that")?;
    match text.trim_start_matches('\u{FEFF}').trim() {
        "" => Err("it is empty".to_owned()),
        text => Ok(text.to_owned()),
    }
}
