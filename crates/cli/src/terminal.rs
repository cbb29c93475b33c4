//! Progress on standard error: a live line on a terminal, plain lines elsewhere.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use harness_engine::{Phase, Progress, Watcher};
use harness_model::activity::{Action, Activity};
use harness_model::{Env, text};
use indicatif::{ProgressBar, ProgressStyle};

use crate::summary;

const DETAIL_BYTES: usize = 160;

pub(crate) struct Terminal {
    live: bool,
    spinner: Mutex<Option<ProgressBar>>,
}

impl Terminal {
    pub(crate) fn new(env: &Env) -> Self {
        let live = std::io::stderr().is_terminal() && env.get("TERM") != Some("dumb");
        Self { live, spinner: Mutex::new(None) }
    }
}

impl Watcher for Terminal {
    fn progress(&self, agent: &str, progress: Progress<'_>) {
        let (line, status) = match progress {
            Progress::Phase(phase, detail) => {
                let (name, doing) = match phase {
                    Phase::Pre => ("pre", "reading"),
                    Phase::Agent => ("agent", "working in the sandbox"),
                    Phase::Post => ("post", "checking and writing"),
                };
                (Some(format!("{name}: {detail}")), Some(doing.to_owned()))
            }
            Progress::Activity(activity, usage) => {
                (describe(activity), Some(summary::spent(&usage)))
            }
            // The summary lists the writes.
            Progress::Wrote(record) => (None, Some(text::log_line(&record.step.to_string()))),
            Progress::Warning(warning) => (Some(format!("warning: {warning}")), None),
            Progress::Ended => (None, None),
        };
        let mut spinner = self.spinner.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(line) = line {
            let print = || {
                writeln!(std::io::stderr(), "{}", text::log_line(&format!("[{agent}] {line}"))).ok()
            };
            spinner.as_ref().map_or_else(print, |spinner| spinner.suspend(print));
        }
        if let Some(status) = status.filter(|_| self.live) {
            spinner.get_or_insert_with(new_spinner).set_message(format!("{agent}: {status}"));
        } else if let Some(spinner) = spinner.take_if(|_| matches!(progress, Progress::Ended)) {
            spinner.finish_and_clear();
        }
    }
}

fn new_spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

pub(crate) fn describe(Activity { by, action }: &Activity) -> Option<String> {
    let (label, detail) = match action {
        Action::ToolCall { name, input, .. } => {
            let main = ["command", "pattern", "path", "file_path", "name"]
                .iter()
                .find_map(|key| input[key].as_str());
            (name.as_str(), main.unwrap_or_default())
        }
        Action::ToolResult { output, is_error: true, .. } => ("  error", output.as_str()),
        Action::Text { text } if !text.trim().is_empty() => ("says", text.as_str()),
        Action::Notice { text } => ("note", text.as_str()),
        _ => return None,
    };
    let detail = detail.trim();
    let shown = text::truncate(detail, DETAIL_BYTES);
    let more = if shown.len() < detail.len() { "…" } else { "" };
    let by = by.as_ref().map(|by| format!("{by}: ")).unwrap_or_default();
    Some(format!("  {by}{label} {shown}{more}"))
}
