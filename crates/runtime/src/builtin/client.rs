//! One model request through the gateway, repeated while its failure is a passing one.

use std::time::Duration;

use futures_util::StreamExt;
use harness_model::inference::{ModelAccess, TURNS_LEFT_HEADER, Wire};
use serde_json::Value;
use sse_stream::SseStream;

use super::limits::Limits;
use super::wire::{Fault, Reply, Request, dialect};
use super::{Reporter, explain};

const SILENCE: Duration = Duration::from_secs(300);
const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 16 << 10;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 5;
/// An overload lasts longer than a broken connection.
const RETRIES_WHEN_BUSY: u32 = 10;

pub(super) struct Client(reqwest::Client);

impl Client {
    pub(super) fn new() -> Result<Self, String> {
        // The gateway speaks plain HTTP on loopback, so no certificates need loading.
        let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        builder.read_timeout(SILENCE).build().map(Self).map_err(|error| explain(&error))
    }

    pub(super) async fn ask(
        &self,
        request: &Request<'_>,
        limits: &Limits,
        reporter: Reporter<'_>,
    ) -> Result<Reply, Fault> {
        let body = bytes::Bytes::from(dialect(request.model).body(request).to_string());
        let mut retries = 0;
        loop {
            let fault = match self.send(request.model, body.clone(), limits).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let (allowed, asked) = match fault {
                Fault::Busy { wait, .. } => (RETRIES_WHEN_BUSY, wait),
                Fault::Broken { wait, .. } => (RETRIES, wait),
                Fault::TooLong(_) | Fault::Final(_) => return Err(fault),
            };
            let backoff = (FIRST_WAIT * (1 << retries)).min(LONGEST_WAIT);
            let wait = asked.unwrap_or_else(|| backoff.mul_f64(0.75 + fastrand::f64() / 2.0));
            if retries >= allowed || wait >= limits.time_left() {
                return Err(fault);
            }
            retries += 1;
            reporter.notice(format!("{fault}; retry {retries} in {:.1} s", wait.as_secs_f64()));
            tokio::time::sleep(wait).await;
        }
    }

    async fn send(
        &self,
        model: &ModelAccess,
        body: bytes::Bytes,
        limits: &Limits,
    ) -> Result<Reply, Fault> {
        let request = self.0.post(model.url()).header("content-type", "application/json");
        let request = match model.wire {
            Wire::Messages => {
                request.header("x-api-key", &model.key).header("anthropic-version", "2023-06-01")
            }
            Wire::Chat | Wire::Responses => request.bearer_auth(&model.key),
        };
        // Counted at once, so that sub-agents working side by side do not all take the last turn.
        limits.turns_left.update(|turns| turns.saturating_sub(1));
        let response = request.body(body).send().await.map_err(|e| Fault::broken(explain(&e)))?;
        if let Some(turns) = header(&response, TURNS_LEFT_HEADER) {
            limits.turns_left.set(turns);
        }
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let mut received = 0;
        let chunks = response.bytes_stream().take_while(|chunk| {
            received += chunk.as_ref().map_or(0, bytes::Bytes::len);
            std::future::ready(received <= MAX_REPLY_BYTES)
        });
        let mut stream = std::pin::pin!(SseStream::from_bytes_stream(chunks));
        let mut events = Vec::new();
        // A stream that breaks lacks its closing event, and that is what the dialect looks for.
        while let Some(Ok(event)) = stream.next().await {
            events.extend(event.data);
        }
        dialect(model).reply(&mut events.iter().filter_map(|data| serde_json::from_str(data).ok()))
    }
}

fn header<T: std::str::FromStr>(response: &reqwest::Response, name: &str) -> Option<T> {
    response.headers().get(name)?.to_str().ok()?.trim().parse().ok()
}

async fn refusal(mut response: reqwest::Response) -> Fault {
    let status = response.status().as_u16();
    let wait = header(&response, "retry-after").and_then(|s| Duration::try_from_secs_f64(s).ok());
    let retry = header(&response, "x-should-retry");
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    let parsed: Value = serde_json::from_slice(&body).unwrap_or_default();
    let text = String::from_utf8_lossy(&body);
    let detail = parsed["error"]["message"].as_str().unwrap_or(text.trim());
    let detail = harness_model::text::truncate(detail, 500);
    let reason = format!("the model's provider answered {status}: {detail}");
    match (retry.unwrap_or(matches!(status, 408 | 409 | 429 | 500..)), status) {
        (true, 429 | 503 | 529) => Fault::Busy { reason, wait },
        (true, _) => Fault::Broken { reason, wait },
        (false, _) if status == 413 || Fault::speaks_of_length(&text) => Fault::TooLong(reason),
        (false, _) => Fault::Final(reason),
    }
}
