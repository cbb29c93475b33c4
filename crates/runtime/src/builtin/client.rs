//! One model request through the gateway, repeated while its failure is a passing one.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use harness_model::inference::{IS_RECORDED_HEADER, ModelAccess, TURNS_LEFT_HEADER, Wire};
use serde_json::Value;
use sse_stream::SseStream;

use super::limits::Limits;
use super::wire::{Fault, Reply, Request, dialect};
use super::{Reporter, explain};

const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 16 << 10;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 5;
/// An overload lasts longer than a broken connection.
const RETRIES_WHEN_BUSY: u32 = 10;
/// How long an outage is waited out once there is paid work to lose.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) struct Client {
    http: reqwest::Client,
    has_answered: Cell<bool>,
}

impl Client {
    pub(super) fn new(has_answered: bool) -> Result<Self, String> {
        // The gateway speaks plain HTTP on loopback, so no certificates need loading. It also
        // decides how long a provider may be silent.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
        Ok(Self { http: http.map_err(|e| explain(&e))?, has_answered: has_answered.into() })
    }

    pub(super) async fn ask(
        &self,
        request: &Request<'_>,
        limits: &Limits,
        reporter: Reporter<'_>,
    ) -> Result<Reply, Fault> {
        let body = bytes::Bytes::from(dialect(request.model).body(request).to_string());
        let (mut retries, mut cuts, mut first_fault) = (0, 0, None);
        loop {
            let fault = match self.send(request.model, body.clone(), limits).await {
                Ok(reply) => {
                    self.has_answered.set(true);
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            let (allowed, asked) = match fault {
                Fault::Busy { wait, .. } => (RETRIES_WHEN_BUSY, wait),
                Fault::Broken { wait, .. } => (RETRIES, wait),
                Fault::Cut(_) => (RETRIES, None),
                Fault::TooLong(_) | Fault::Declined(_) | Fault::Final(_) => return Err(fault),
            };
            // Each reply that breaks off is paid for, so those are not waited out. Nor is an outage
            // while another model could do the work.
            cuts += u32::from(matches!(fault, Fault::Cut(_)));
            let is_patient = self.has_answered.get()
                && request.model.fallback.is_none()
                && cuts <= RETRIES
                && first_fault.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
            let backoff = (FIRST_WAIT * (1 << retries.min(10))).min(LONGEST_WAIT);
            let backoff = backoff.mul_f64(0.75 + fastrand::f64() / 2.0);
            let wait = match asked {
                Some(asked) if retries < allowed => asked,
                asked => asked.unwrap_or_default().max(backoff),
            };
            if (retries >= allowed && !is_patient) || wait >= limits.time_left() {
                return Err(fault);
            }
            retries += 1;
            reporter.notice(format!("{fault}; retry {retries} in {:.1} s", wait.as_secs_f64()));
            tokio::time::sleep(wait).await;
        }
    }

    /// Asks for no output, which keeps the request's prompt in the provider's cache. Returns
    /// whether the provider took it.
    pub(super) async fn refresh_cache(&self, request: &Request<'_>) -> bool {
        let Some(body) = dialect(request.model).cache_refresh(request) else { return false };
        let response = self.post(request.model).body(body.to_string()).send().await;
        response.is_ok_and(|response| response.status().is_success())
    }

    /// In a replay, whether the recording has an answer to this request.
    pub(super) async fn is_recorded(&self, request: &Request<'_>) -> Option<bool> {
        if !request.model.is_replayed {
            return None;
        }
        let body = dialect(request.model).body(request).to_string();
        let question = self.post(request.model).header(IS_RECORDED_HEADER, "?").body(body);
        question.send().await.ok()?.json().await.ok()
    }

    fn post(&self, model: &ModelAccess) -> reqwest::RequestBuilder {
        let request = self.http.post(model.url()).header("content-type", "application/json");
        match model.wire {
            Wire::Messages => {
                request.header("x-api-key", &model.key).header("anthropic-version", "2023-06-01")
            }
            Wire::Chat | Wire::Responses => request.bearer_auth(&model.key),
        }
    }

    async fn send(
        &self,
        model: &ModelAccess,
        body: bytes::Bytes,
        limits: &Limits,
    ) -> Result<Reply, Fault> {
        // Counted at once, so that sub-agents working side by side do not all take the last turn.
        limits.turns_left.update(|turns| turns.saturating_sub(1));
        let response = self.post(model).body(body).send().await;
        let response = response.map_err(|error| Fault::Cut(explain(&error)))?;
        if let Some(turns) = header(&response, TURNS_LEFT_HEADER) {
            limits.turns_left.set(turns);
        }
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        // Some servers answer in one piece, whatever was asked.
        if header::<String>(&response, "content-type").is_some_and(|kind| kind.contains("json")) {
            let whole = serde_json::from_slice(&start_of(response, MAX_REPLY_BYTES).await);
            return dialect(model).whole(whole.map_err(|_| Fault::cut())?);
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
        let parse = |data: String| serde_json::from_str(&data).unwrap_or(Value::String(data));
        dialect(model).reply(&mut events.into_iter().map(parse))
    }
}

fn header<T: std::str::FromStr>(response: &reqwest::Response, name: &str) -> Option<T> {
    response.headers().get(name)?.to_str().ok()?.trim().parse().ok()
}

async fn start_of(mut response: reqwest::Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    body
}

async fn refusal(response: reqwest::Response) -> Fault {
    let status = response.status().as_u16();
    let wait = header(&response, "retry-after").and_then(|s| Duration::try_from_secs_f64(s).ok());
    let retry = header(&response, "x-should-retry");
    let body = start_of(response, MAX_ERROR_BYTES).await;
    let parsed: Value = serde_json::from_slice(&body).unwrap_or_default();
    let text = String::from_utf8_lossy(&body);
    let detail = parsed["error"]["message"].as_str().unwrap_or(text.trim());
    let detail = harness_model::text::truncate(detail, 500);
    let reason = format!("the model's provider answered {status}: {detail}");
    if let Some(declined) = Fault::of_policy(&parsed["error"]) {
        return declined;
    }
    let is_too_long = status == 413 || harness_model::inference::speaks_of_length(&text);
    match (retry.unwrap_or(matches!(status, 408 | 409 | 429 | 500..)), status) {
        (true, 429 | 503 | 529) => Fault::Busy { reason, wait },
        _ if is_too_long => Fault::TooLong(reason),
        (true, _) => Fault::Broken { reason, wait },
        (false, _) => Fault::Final(reason),
    }
}
