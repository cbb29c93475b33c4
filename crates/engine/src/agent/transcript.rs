//! The transcript file: one masked activity to a line.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use harness_model::activity::Activity;
use harness_model::mask::Masker;
use serde::Deserialize;

use crate::Error;

pub(super) struct Transcript {
    path: PathBuf,
    file: File,
    fault: Option<std::io::Error>,
}

impl Transcript {
    pub(super) fn create(path: &Path) -> Result<Self, Error> {
        let file = File::create(path).map_err(|error| Error::io("create", path, &error))?;
        Ok(Self { path: path.to_owned(), file, fault: None })
    }

    /// Returns the activity as it was written: masked.
    pub(super) fn add(&mut self, activity: &Activity, masker: &Masker) -> Option<Activity> {
        let mut value = masker.mask_json(&serde_json::to_value(activity).ok()?);
        let masked = Activity::deserialize(&value).ok();
        value["at"] = jiff::Timestamp::now().to_string().into();
        if let Err(error) = self.file.write_all(format!("{value}\n").as_bytes()) {
            self.fault = Some(error);
        }
        masked
    }

    /// A transcript that could not be written does not undo the work, so it is only a warning.
    pub(super) fn finish(self) -> Option<String> {
        self.fault.map(|error| Error::io("write", &self.path, &error).to_string())
    }
}
