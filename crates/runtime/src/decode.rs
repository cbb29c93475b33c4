//! From any runtime's output to activities, and to a verdict.

use harness_model::activity::{Action, Activity};
use harness_model::agent::RuntimeKind;

use crate::adapters::{claude, codex, opencode, pi};
use crate::progress::{Progress, one_line};

/// Reads one attempt's output. Lines that are malformed or of an unknown kind are passed over.
pub struct Decoder {
    kind: RuntimeKind,
    progress: Progress,
    last_complaint: Option<String>,
}

impl Decoder {
    pub fn new(kind: RuntimeKind) -> Self {
        let ended = matches!(kind, RuntimeKind::Builtin | RuntimeKind::Command);
        Self { kind, progress: Progress { ended, ..Progress::default() }, last_complaint: None }
    }

    /// A line of standard output.
    pub fn line(&mut self, line: &str) -> Vec<Activity> {
        let decode = match self.kind {
            RuntimeKind::Builtin | RuntimeKind::Command => return vec![self.own_line(line)],
            RuntimeKind::Claude => claude::decode,
            RuntimeKind::Pi => pi::decode,
            RuntimeKind::OpenCode => opencode::decode,
            RuntimeKind::Codex => codex::decode,
        };
        let Ok(event) = serde_json::from_str(line) else { return Vec::new() };
        let mut actions = decode(&event, &mut self.progress);
        actions.retain(|action| {
            !matches!(action, Action::Text { text } | Action::Thinking { text } if text.is_empty())
        });
        actions
            .into_iter()
            .map(|action| Activity { by: self.progress.by.clone(), action })
            .collect()
    }

    /// A line of standard error.
    pub fn error_line(&mut self, line: &str) -> Vec<Activity> {
        if line.trim().is_empty() {
            return Vec::new();
        }
        self.last_complaint = Some(one_line(line));
        vec![Activity { by: None, action: Action::Notice { text: line.to_owned() } }]
    }

    /// Why the attempt failed, if it did. The reason is text from the sandbox, and untrusted.
    pub fn finish(self, status: i32) -> Result<(), String> {
        let how = match (self.progress.failure, status) {
            (Some(reason), _) => return Err(reason),
            (None, 0) if self.progress.ended => return Ok(()),
            (None, 0) => "stopped before it had finished".to_owned(),
            (None, status) => format!("exited with status {status}"),
        };
        let detail = self.progress.setback.as_deref().map(one_line).or(self.last_complaint);
        let detail = detail.map(|line| format!(": {line}")).unwrap_or_default();
        Err(format!("runtime {} {how}{detail}", self.kind))
    }

    /// Our own format. A command's other lines count as its words.
    fn own_line(&mut self, line: &str) -> Activity {
        let plain = || Activity { by: None, action: Action::Text { text: line.to_owned() } };
        let activity = serde_json::from_str(line).unwrap_or_else(|_| plain());
        if let Activity { by: None, action: Action::Failed { reason } } = &activity {
            self.progress.fail(reason);
        }
        activity
    }
}

#[cfg(test)]
mod tests {
    use RuntimeKind::{Builtin, Claude, Codex, OpenCode, Pi};

    use super::*;

    const PI_ERROR: &str = r#"{"type":"message_end","message":{"role":"assistant","stopReason":"error","errorMessage":"bad\nkey"}}"#;
    const PI_ANSWER: &str =
        r#"{"type":"message_end","message":{"role":"assistant","stopReason":"stop"}}"#;
    const PI_END: &str = r#"{"type":"agent_settled"}"#;

    fn verdict(kind: RuntimeKind, lines: &[&str]) -> Result<(), String> {
        let mut decoder = Decoder::new(kind);
        for line in lines {
            decoder.line(line);
        }
        decoder.finish(0)
    }

    #[test]
    fn a_failure_in_the_stream_counts_even_at_status_zero() {
        for (kind, lines) in [
            (Builtin, &[r#"{"type":"failed","reason":"bad key"}"#][..]),
            (
                Claude,
                &[r#"{"type":"result","subtype":"success","is_error":true,"result":"bad key"}"#],
            ),
            (Pi, &[PI_ERROR, PI_END]),
            (OpenCode, &[r#"{"type":"error","error":{"data":{"message":"bad key"}}}"#]),
            (Codex, &[r#"{"type":"turn.failed","error":{"message":"bad key"}}"#]),
        ] {
            assert_eq!(verdict(kind, lines), Err("bad key".into()), "{kind}");
        }
    }

    #[test]
    fn an_error_that_was_overcome_is_no_failure() {
        assert_eq!(verdict(Pi, &[PI_ERROR, PI_ANSWER, PI_END]), Ok(()));
        let codex = [r#"{"type":"error","message":"retrying"}"#, r#"{"type":"turn.completed"}"#];
        assert_eq!(verdict(Codex, &codex), Ok(()));
        assert_eq!(verdict(Builtin, &[r#"{"by":"checker","type":"failed","reason":"x"}"#]), Ok(()));
    }

    #[test]
    fn a_malformed_stream_with_no_end_is_unfinished() {
        let lines = [
            "",
            "not json",
            "[1]",
            r#"{"type":7}"#,
            r#"{"type":"assistant","message":{"content":[null,{"type":"tool_use","input":3}]}}"#,
            r#"{"type":"step_finish","part":{"reason":"tool-calls"}}"#,
            r#"{"type":"result","subty"#,
        ];
        for kind in [Claude, Pi, OpenCode, Codex] {
            let expected = format!("runtime {kind} stopped before it had finished");
            assert_eq!(verdict(kind, &lines), Err(expected));
        }
    }
}
