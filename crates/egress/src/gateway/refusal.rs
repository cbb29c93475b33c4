//! Why a request got no answer from a model, in a form that every SDK reads.

use harness_model::text;
use http::{HeaderValue, Response, StatusCode};
use serde_json::json;

use super::answer::json_response;
use crate::Body;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("only POST to /v1/messages, /v1/chat/completions or /v1/responses reaches a model")]
    Path,
    #[error("{0}")]
    Malformed(String),
    #[error("harness does not let a model request use {0}")]
    WayOut(String),
    #[error("this run may not call `{asked}` at this path; it may call: {allowed}")]
    Model { asked: String, allowed: String },
    #[error("the budget is spent: {0}")]
    Spent(String),
    /// No retry can mend it, so the run ends.
    #[error("{0}")]
    Halt(String),
    #[error("cannot reach the model: {0}")]
    Unreachable(String),
    #[error("the model's answer was lost: {0}")]
    Lost(String),
}

impl Refusal {
    pub(super) fn out_of_credit(provider: &str, said: &str) -> Self {
        let said = one_line(said);
        Self::Halt(format!(
            "the {provider} account is out of credit ({said}); top it up, or raise its limit"
        ))
    }

    pub(super) fn response(&self) -> Response<Body> {
        let (status, kind) = match self {
            Self::Malformed(_) | Self::Halt(_) => {
                (StatusCode::BAD_REQUEST, "invalid_request_error")
            }
            Self::Path | Self::WayOut(_) | Self::Model { .. } => {
                (StatusCode::FORBIDDEN, "permission_error")
            }
            Self::Spent(_) => (StatusCode::PAYMENT_REQUIRED, "billing_error"),
            Self::Unreachable(_) | Self::Lost(_) => (StatusCode::BAD_GATEWAY, "api_error"),
        };
        let mut response = json_response(status, error_body(kind, &self.to_string()));
        if status.is_client_error() {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}

/// Anthropic's shape, in which OpenAI's clients also find `error.message`.
pub(super) fn error_body(kind: &str, message: &str) -> String {
    json!({ "type": "error", "error": { "type": kind, "message": message } }).to_string()
}

pub(super) fn one_line(message: &str) -> String {
    text::truncate(&text::squeeze(message), 300).to_string()
}
