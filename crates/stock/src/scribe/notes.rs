//! Where meeting notes come from. The engine reads them, since that takes files and credentials.

use std::path::PathBuf;

use async_trait::async_trait;
use harness_forge::Readers;
use jiff::Timestamp;

use crate::Error;

pub const MOST_NOTES: usize = 20;
pub const LARGEST_NOTE: usize = 2 << 20;

#[async_trait]
pub trait NoteSource: Send + Sync {
    async fn fetch(&self, query: &NoteQuery) -> Result<Fetched, Error>;
    /// The forges as `CONTENTS_TOKEN` sees them, if that is set.
    fn contents(&self) -> Result<Option<Box<dyn Readers>>, Error>;
}

#[derive(Debug)]
pub enum NoteQuery {
    /// Files, and folders of them.
    Paths(Vec<PathBuf>),
    /// Google Drive documents whose names contain every one of `names`.
    Drive { names: Vec<String>, created_after: Timestamp },
}

#[derive(Debug, Default)]
pub struct Fetched {
    /// Newest first.
    pub notes: Vec<Note>,
    /// Why each other document was passed over. These never name a document.
    pub skipped: Vec<String>,
}

#[derive(Debug)]
pub struct Note {
    /// The date in a file's name, or a document's time of creation.
    pub date: Option<String>,
    pub url: Option<String>,
    pub text: String,
}
