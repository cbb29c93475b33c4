//! From any runtime's output to activities, and to a verdict.

use harness_model::activity::{Action, Activity};
use harness_model::agent::RuntimeKind;

/// Reads one attempt's output.
pub struct Decoder {
    kind: RuntimeKind,
    failure: Option<String>,
    last_complaint: Option<String>,
}

impl Decoder {
    pub fn new(kind: RuntimeKind) -> Self {
        Self { kind, failure: None, last_complaint: None }
    }

    /// A line of standard output.
    pub fn line(&mut self, line: &str) -> Vec<Activity> {
        let plain = || Activity { by: None, action: Action::Text { text: line.to_owned() } };
        let activity = serde_json::from_str(line).unwrap_or_else(|_| plain());
        if let Activity { by: None, action: Action::Failed { reason } } = &activity {
            self.failure = Some(reason.clone());
        }
        vec![activity]
    }

    /// A line of standard error.
    pub fn error_line(&mut self, line: &str) -> Vec<Activity> {
        if line.trim().is_empty() {
            return Vec::new();
        }
        self.last_complaint = Some(line.to_owned());
        vec![Activity { by: None, action: Action::Notice { text: line.to_owned() } }]
    }

    /// Why the attempt failed, if it did. The reason is text from the sandbox, and untrusted.
    pub fn finish(self, status: i32) -> Result<(), String> {
        if let Some(reason) = self.failure {
            return Err(reason);
        }
        if status == 0 {
            return Ok(());
        }
        let detail = self.last_complaint.map(|line| format!(": {line}")).unwrap_or_default();
        Err(format!("runtime {} exited with status {status}{detail}", self.kind))
    }
}
