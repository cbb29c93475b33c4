//! Answers kept in a file, one JSON value a line, so that a run can be repeated offline.
//!
//! Of a request only digests are kept, and of an answer no header.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use harness_model::inference::Model;
use harness_model::mask::Masker;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::answer::{Answer, Event};
use super::refusal::Refusal;
use super::screen::{Screened, list, texts};
use super::{GatewayError, lock};

const VERSION: u32 = 1;
const MAX_RECORDING_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Line {
    Recording { version: u32 },
    Run { agent: String, models: Vec<Model> },
    Exchange { agent: String, request: Likeness, answer: Taped },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Taped {
    Whole(String),
    Stream(Vec<Event>),
    Cut(Vec<Event>),
    Rejected(String),
}

impl Taped {
    pub(super) fn masked(mut self, masker: &Masker) -> Self {
        let mask = |text: &mut String| *text = masker.mask(text).into_owned();
        match &mut self {
            Self::Whole(body) | Self::Rejected(body) => mask(body),
            Self::Stream(events) | Self::Cut(events) => {
                events.iter_mut().for_each(|event| mask(&mut event.data));
            }
        }
        self
    }
}

/// What tells one request from another. Paths, times and tool output differ from run to run, so
/// they have no part in it.
#[derive(Serialize, Deserialize)]
struct Likeness {
    /// Must be equal: the model, and the calls that it has made in this conversation.
    place: String,
    /// Tells apart conversations that are at the same place, such as new sub-agents.
    hints: [String; 3],
}

impl Likeness {
    fn of(request: &Screened) -> Self {
        let digest = |value: Value| hex::encode(&Sha256::digest(value.to_string())[..8]);
        let calls: Vec<&str> = request.call_ids().collect();
        let tools = list(&request.body["tools"]).iter();
        let tools = tools.map(|tool| json!([tool["name"], tool["function"]["name"]]));
        let task = request.history().iter().filter(|item| item["role"] == "user");
        Self {
            place: digest(json!([request.wire, request.model.id, request.streams(), calls])),
            hints: [
                digest(tools.collect()),
                digest(request.instructions().collect()),
                digest(task.flat_map(|item| texts(&item["content"])).collect()),
            ],
        }
    }
}

#[derive(Clone)]
pub struct Recorder {
    path: PathBuf,
    file: Arc<Mutex<File>>,
}

impl Recorder {
    pub(super) fn create(path: &Path) -> Result<Self, GatewayError> {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
        let file = Arc::new(Mutex::new(file.map_err(file_error(path))?));
        let recorder = Self { path: path.to_owned(), file };
        recorder.write(&Line::Recording { version: VERSION })?;
        Ok(recorder)
    }

    pub(super) fn begin(&self, agent: &str, models: &[Model]) -> Result<(), GatewayError> {
        self.write(&Line::Run { agent: agent.to_owned(), models: models.to_vec() })
    }

    pub(super) fn add(
        &self,
        agent: &str,
        request: &Screened,
        answer: Taped,
    ) -> Result<(), GatewayError> {
        self.write(&Line::Exchange { agent: agent.into(), request: Likeness::of(request), answer })
    }

    fn write(&self, line: &Line) -> Result<(), GatewayError> {
        let line = format!("{}\n", json!(line));
        lock(&self.file).write_all(line.as_bytes()).map_err(file_error(&self.path))
    }
}

/// The lines that have not been played yet.
#[derive(Clone)]
pub struct Recording(Arc<Mutex<Vec<Line>>>);

impl Recording {
    pub(super) fn load(path: &Path) -> Result<Self, GatewayError> {
        let file = File::open(path).map_err(file_error(path))?;
        let limit = MAX_RECORDING_BYTES >> 20;
        if file.metadata().is_ok_and(|file| file.len() > MAX_RECORDING_BYTES) {
            let problem = format!("it is larger than the limit of {limit} MiB");
            return Err(GatewayError::Malformed { path: path.to_owned(), line: 1, problem });
        }
        let mut reader = BufReader::new(file.take(MAX_RECORDING_BYTES));
        let malformed = |line, problem: String| {
            Err(GatewayError::Malformed { path: path.to_owned(), line, problem })
        };
        let mut lines = Vec::new();
        for (number, text) in (1..).zip(reader.by_ref().lines()) {
            let text = text.map_err(file_error(path))?;
            let text = text.trim_start_matches('\u{feff}').trim();
            match serde_json::from_str(text) {
                _ if text.is_empty() => {}
                Ok(Line::Recording { version }) if version != VERSION => {
                    return malformed(number, format!("version {version} is not {VERSION}"));
                }
                Ok(line) => lines.push(line),
                Err(error) => {
                    let problem =
                        format!("not a line of a recording of up to {limit} MiB ({error})");
                    return malformed(number, problem);
                }
            }
        }
        if !matches!(lines.first(), Some(Line::Recording { .. })) {
            return malformed(1, "this is not a recording".to_owned());
        }
        Ok(Self(Arc::new(Mutex::new(lines))))
    }

    /// Those of the agent's next run.
    pub(super) fn models(&self, name: &str) -> Result<Vec<Model>, GatewayError> {
        let mut lines = lock(&self.0);
        let is_run = |line: &Line| matches!(line, Line::Run { agent, .. } if agent == name);
        match lines.iter().position(is_run).map(|index| lines.remove(index)) {
            Some(Line::Run { models, .. }) => Ok(models),
            _ => Err(GatewayError::NotRecorded(name.to_owned())),
        }
    }

    pub(super) fn has(&self, name: &str, request: &Screened) -> bool {
        nearest(&lock(&self.0), name, request).is_some()
    }

    pub(super) fn answer(&self, name: &str, request: &Screened) -> Result<Answer, Refusal> {
        let mut lines = lock(&self.0);
        let found = nearest(&lines, name, request).map(|at| lines.remove(at));
        let Some(Line::Exchange { answer, .. }) = found else {
            return Err(Refusal::Halt(
                "the run asked for something that is not in the recording; replay with the same \
                 agent, runtime and target, or make a new recording with --record"
                    .to_owned(),
            ));
        };
        Ok(match answer {
            Taped::Whole(body) => Answer::Whole(body),
            Taped::Stream(events) => Answer::events(events),
            Taped::Cut(events) => {
                let cut = Err("the recorded stream was cut".into());
                Answer::Stream(stream::iter(events.into_iter().map(Ok).chain([cut])).boxed())
            }
            Taped::Rejected(body) => {
                Answer::Error { status: StatusCode::BAD_REQUEST, headers: HeaderMap::new(), body }
            }
        })
    }
}

/// Where the exchange is that answers this request of the agent `name`.
fn nearest(lines: &[Line], name: &str, request: &Screened) -> Option<usize> {
    let asked = Likeness::of(request);
    let distance = |line: &Line| match line {
        Line::Exchange { agent, request, .. } if agent == name && request.place == asked.place => {
            Some(request.hints.iter().zip(&asked.hints).filter(|(a, b)| a != b).count())
        }
        _ => None,
    };
    // What follows the start of the agent's next run belongs to that run.
    let this_run =
        lines.iter().take_while(|line| !matches!(line, Line::Run { agent, .. } if agent == name));
    this_run.zip(0..).filter_map(|(line, at)| Some((distance(line)?, at))).min().map(|(_, at)| at)
}

fn file_error(path: &Path) -> impl FnOnce(io::Error) -> GatewayError {
    move |source| GatewayError::File { path: path.to_owned(), source }
}
