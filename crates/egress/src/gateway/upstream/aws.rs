//! Amazon Bedrock's request signature and its binary event stream.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{self, SignableBody, SignableRequest, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use harness_model::inference::AwsKeys;
use serde_json::Value;
use url::Url;

use super::Chunks;
use crate::BoxError;
use crate::gateway::answer::Event;
use crate::gateway::refusal::error_body;

/// The headers that make a request a signed one.
pub(super) fn sign(
    keys: &AwsKeys,
    url: &Url,
    body: &[u8],
) -> Result<Vec<(String, String)>, BoxError> {
    let token = keys.session_token.as_ref().map(|token| token.expose().to_owned());
    let identity =
        Credentials::new(&keys.id, keys.secret.expose(), token, None, "environment").into();
    let params = SigningParams::builder()
        .identity(&identity)
        .region(&keys.region)
        .name("bedrock")
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;
    let headers = [("content-type", "application/json")].into_iter();
    let request = SignableRequest::new("POST", url.as_str(), headers, SignableBody::Bytes(body))?;
    let (instructions, _) = http_request::sign(request, &params.into())?.into_parts();
    Ok(instructions.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

/// The Messages events inside the frames.
pub(super) fn events(chunks: Chunks) -> BoxStream<'static, Result<Event, BoxError>> {
    let start = Frames { chunks, decoder: MessageFrameDecoder::new(), pending: Bytes::new() };
    let next = |mut frames: Frames| async { Ok(frames.next().await?.map(|event| (event, frames))) };
    stream::try_unfold(start, next).boxed()
}

struct Frames {
    chunks: Chunks,
    decoder: MessageFrameDecoder,
    /// Bytes that the decoder has not taken yet.
    pending: Bytes,
}

impl Frames {
    async fn next(&mut self) -> Result<Option<Event>, BoxError> {
        let message = loop {
            if let DecodedFrame::Complete(message) = self.decoder.decode_frame(&mut self.pending)? {
                break message;
            }
            let Some(chunk) = self.chunks.try_next().await? else { return Ok(None) };
            self.pending = [self.pending.chunk(), &chunk].concat().into();
        };
        let payload: Value = serde_json::from_slice(message.payload()).unwrap_or_default();
        if let Some(encoded) = payload["bytes"].as_str() {
            let event = serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)?;
            return Ok(Some(Event::typed(&event)));
        }
        let exception = message.headers().iter().find(|h| h.name().as_str() == ":exception-type");
        let exception = exception.and_then(|header| header.value().as_string().ok());
        let kind = match exception.map(|name| name.as_str()) {
            Some("throttlingException") => "rate_limit_error",
            Some("serviceUnavailableException") => "overloaded_error",
            Some("validationException") => "invalid_request_error",
            _ => "api_error",
        };
        let data = error_body(kind, payload["message"].as_str().unwrap_or("Bedrock failed"));
        Ok(Some(Event { name: Some("error".to_owned()), data }))
    }
}
