//! Reading meeting notes for the scribe agent.

mod drive;
mod files;

use async_trait::async_trait;
use harness_forge::Readers;
use harness_forge::connect::Forges;
use harness_model::Env;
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

    fn contents(&self) -> Result<Option<Box<dyn Readers>>, Error> {
        let Some(token) = self.env.secret("CONTENTS_TOKEN") else { return Ok(None) };
        // An App would win over the token.
        let mut env: Env =
            self.env.iter().filter(|(name, _)| !name.starts_with("HARNESS_APP_")).collect();
        for name in ["GITHUB_TOKEN", "GITLAB_TOKEN"] {
            env.set(name, token.expose());
        }
        self.masker.add(token);
        let outbound = self.outbound.clone();
        Ok(Some(Box::new(Forges::new(&env, move || outbound.http(), None)?)))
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
