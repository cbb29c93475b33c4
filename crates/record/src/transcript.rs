//! The transcript file: one masked activity to a line.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use harness_model::activity::Activity;
use harness_model::mask::Masker;
use serde::Deserialize;

use harness_model::Error;

/// An agent can print gigabytes a minute.
const MAX_BYTES: usize = 16 << 20;

pub struct Transcript {
    path: PathBuf,
    file: File,
    fault: Option<std::io::Error>,
    room: usize,
    left_out: u64,
}

impl Transcript {
    pub fn create(path: &Path) -> Result<Self, Error> {
        let file = File::create(path).map_err(|error| Error::io("create", path, &error))?;
        Ok(Self { path: path.to_owned(), file, fault: None, room: MAX_BYTES, left_out: 0 })
    }

    /// Returns the activity as it was written: masked. One that does not fit is left out.
    pub fn add(&mut self, activity: &Activity, masker: &Masker) -> Option<Activity> {
        let mut value = masker.mask_json(&serde_json::to_value(activity).ok()?);
        let masked = Activity::deserialize(&value).ok();
        value["at"] = jiff::Timestamp::now().to_string().into();
        let line = format!("{value}\n");
        let Some(room) = self.room.checked_sub(line.len()) else {
            self.left_out += 1;
            return None;
        };
        self.room = room;
        if let Err(error) = self.file.write_all(line.as_bytes()) {
            self.fault = Some(error);
        }
        masked
    }

    /// A transcript that could not be written does not undo the work, so it is only a warning.
    pub fn finish(self) -> Option<String> {
        let Self { path, fault, left_out, .. } = self;
        let limit = MAX_BYTES >> 20;
        let cut = format!(
            "the transcript reached its limit of {limit} MiB; entries left out: {left_out}"
        );
        fault
            .map(|error| Error::io("write", &path, &error).to_string())
            .or((left_out > 0).then_some(cut))
    }
}
