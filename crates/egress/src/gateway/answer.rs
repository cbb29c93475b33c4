//! A model's answer, whether it comes from a provider, a recording or a script.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Body, BoxError, text_response};

pub(super) enum Answer {
    Whole(String),
    /// An error means that the stream was cut.
    Stream(BoxStream<'static, Result<Event, BoxError>>),
    Error {
        status: StatusCode,
        headers: HeaderMap,
        body: String,
    },
}

impl Answer {
    pub(super) fn events(events: Vec<Event>) -> Self {
        Self::Stream(stream::iter(events.into_iter().map(Ok)).boxed())
    }
}

/// One server-sent event.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Event {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    pub(super) data: String,
}

impl Event {
    /// Named after its `type`, if it has one.
    pub(super) fn typed(value: &Value) -> Self {
        Self { name: value["type"].as_str().map(str::to_owned), data: value.to_string() }
    }

    /// The last event of a Chat stream.
    pub(super) const DONE: &str = "[DONE]";

    /// The error object, if the event tells of one.
    pub(super) fn error(&self) -> Option<Value> {
        error_in(&self.data)
    }

    pub(super) fn encode(&self) -> Bytes {
        let name = self.name.as_ref().map(|name| format!("event: {name}\n")).unwrap_or_default();
        format!("{name}data: {}\n\n", self.data.replace('\n', "\ndata: ")).into()
    }
}

/// The error object in a successful answer, or in one of its events.
pub(super) fn error_in(json: &str) -> Option<Value> {
    let value: Value = json.contains("\"error\"").then(|| serde_json::from_str(json).ok())??;
    let inner = [&value["error"], &value["response"]["error"]].into_iter().find(|e| !e.is_null());
    inner.or((value["type"] == "error").then_some(&value)).cloned()
}

pub(super) fn json_response(status: StatusCode, body: String) -> Response<Body> {
    let mut response = text_response(status, body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
