//! Sends a screened request to its provider, in that provider's wrapping and with its credential.

mod adapt;
mod aws;
mod aws_role;
mod google;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use harness_model::Secret;
use harness_model::inference::{
    Auth, Hosting, Inference, Provider, SILENCE, Wire, is_out_of_credit, policy_code,
};
use harness_model::mask::Masker;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::{Map, Value};
use sse_stream::{Sse, SseStream};
use tokio::time::timeout;
use url::Url;

use self::adapt::Changes;
use super::answer::{Answer, Event, error_in};
use super::refusal::{Refusal, error_body, one_line};
use super::screen::Screened;
use crate::client::Outbound;
use crate::{BoxError, lock};

/// Several times the event stream of the longest answer that any model gives.
const MAX_ANSWER_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How often one request is changed and sent again. Some servers name one fault at a time.
const MAX_ADAPTATIONS: usize = 8;

/// A server that has never answered is more likely misnamed or off than briefly away.
const FIRST_CONTACT_TRIES: u32 = 3;

/// The only headers of a provider's that a sandbox sees, and only with an error.
const RETRY_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];

/// How Gemini says, under 400, what others say with 401.
const BAD_KEY: [&str; 3] = ["API_KEY_INVALID", "API key not valid", "pass a valid API key"];

type Chunks = BoxStream<'static, Result<Bytes, std::io::Error>>;

pub(super) struct Upstream {
    inference: Inference,
    outbound: Outbound,
    masker: Arc<Masker>,
    /// Connections that may still fail before we give up. It has no limit once one has worked.
    tries_left: AtomicU32,
    /// By model and path: the changes without which its server refused a request.
    changes: Mutex<BTreeMap<(String, &'static str), Changes>>,
    google: google::Tokens,
    aws: aws_role::Minted,
}

impl Upstream {
    pub(super) fn new(inference: Inference, outbound: Outbound) -> Self {
        let masker = Arc::new(Masker::new(inference.secrets()));
        let tries_left = AtomicU32::new(FIRST_CONTACT_TRIES);
        let (changes, google, aws) = Default::default();
        Self { inference, outbound, masker, tries_left, changes, google, aws }
    }

    pub(super) fn masker(&self) -> &Masker {
        &self.masker
    }

    pub(super) async fn ask(&self, request: &Screened) -> Result<Answer, Refusal> {
        let mut models = self.inference.models.iter();
        let (_, provider) =
            models.find(|(model, _)| *model == request.model).ok_or(Refusal::Path)?;
        let key = (request.model.id.clone(), request.wire.path());
        let mut changes = lock(&self.changes).get(&key).cloned().unwrap_or_default();
        let mut body = request.body.clone();
        for (ours, theirs) in &provider.rename {
            adapt::rename(&mut body, ours, theirs.as_deref());
        }
        let mut adaptations = 0;
        loop {
            changes.apply(&mut body);
            let response = self.send(provider, request, &body).await?;
            if response.status().is_success() {
                // Only success shows that the changes were what the server wanted.
                lock(&self.changes).entry(key).or_default().extend(changes);
                return self.answer(provider, request, response).await;
            }
            let failure = Failure::read(response, &self.masker).await;
            adaptations += 1;
            if adaptations > MAX_ADAPTATIONS
                || !changes.learn(request.wire, &body, failure.status, &failure.body)
            {
                return failure.explain(provider, &request.model.id);
            }
        }
    }

    async fn send(
        &self,
        provider: &Provider,
        request: &Screened,
        body: &Value,
    ) -> Result<reqwest::Response, Refusal> {
        let (url, mut headers, body) = wrap(provider, request, body);
        self.authorise(provider, &url, &mut headers, &body).await?;

        let client = self.outbound.http().map_err(|error| Refusal::Halt(error.to_string()))?;
        let sent = timeout(SILENCE, client.post(url).headers(headers).body(body).send()).await;
        let response = sent.map_err(|_| Refusal::Lost("it timed out".to_owned()))?;
        let response = response.map_err(|error| self.unanswered(provider, error))?;
        self.tries_left.store(u32::MAX, Ordering::Relaxed);
        Ok(response)
    }

    async fn answer(
        &self,
        provider: &Provider,
        request: &Screened,
        response: reqwest::Response,
    ) -> Result<Answer, Refusal> {
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_json = kind.is_some_and(|kind| kind.starts_with("application/json"));
        if kind.is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(misaddressed(provider, "answered with a web page"));
        }
        let masker = self.masker.clone();
        let chunks = chunks(response, MAX_ANSWER_BYTES);
        if is_json || !request.streams() {
            let body = collect(chunks).await.map_err(|error| Refusal::Lost(root_cause(&error)))?;
            return Ok(Answer::Whole(mask_error(body, &masker)));
        }
        let events = match provider.hosting {
            Hosting::Bedrock => aws::events(chunks),
            Hosting::Plain | Hosting::Vertex => server_sent_events(chunks),
        };
        let mask = move |event: Event| Event { data: mask_error(event.data, &masker), ..event };
        Ok(Answer::Stream(events.map_ok(mask).boxed()))
    }

    fn unanswered(&self, provider: &Provider, error: reqwest::Error) -> Refusal {
        let was_sent = !error.is_connect();
        let cause = one_line(&self.masker.mask(&root_cause(&error.without_url())));
        if was_sent {
            Refusal::Lost(cause)
        } else if self.tries_left.fetch_sub(1, Ordering::Relaxed) > 1 {
            Refusal::Unreachable(cause)
        } else {
            misaddressed(provider, &format!("cannot be reached ({cause})"))
        }
    }

    async fn authorise(
        &self,
        provider: &Provider,
        url: &Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<(), Refusal> {
        let mut set = |name: &str, value: &str| {
            let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = pair.ok_or_else(|| {
                credential_problem(provider, &format!("no `{name}` header can hold the value"))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            Ok::<(), Refusal>(())
        };
        for (name, value) in &provider.headers {
            set(name, value.expose())?;
        }
        let bearer = |key: &Secret| format!("Bearer {}", key.expose());
        let keys = match &provider.auth {
            Auth::None => return Ok(()),
            Auth::Bearer(key) => return set(AUTHORIZATION.as_str(), &bearer(key)),
            Auth::Header { name, key } => return set(name, key.expose()),
            Auth::Google(file) => {
                let minted = self.google.headers(provider, file, &self.masker).await?;
                headers.extend(minted);
                return Ok(());
            }
            Auth::Aws(keys) => keys.clone(),
            Auth::AwsRole(role) => self.role_keys(provider, role).await?,
        };
        let signed = aws::sign(&keys, url, body);
        let signed = signed.map_err(|e| credential_problem(provider, &e.to_string()))?;
        signed.iter().try_for_each(|(name, value)| set(name, value))
    }
}

/// An answer with an error's status, and no secret in it.
struct Failure {
    status: StatusCode,
    headers: HeaderMap,
    body: String,
}

impl Failure {
    async fn read(response: reqwest::Response, masker: &Masker) -> Self {
        let status = response.status();
        let retry = RETRY_HEADERS.into_iter().filter_map(|name| {
            Some((HeaderName::from_static(name), response.headers().get(name)?.clone()))
        });
        let headers = retry.collect();
        let body = collect(chunks(response, MAX_ERROR_BYTES)).await.unwrap_or_default();
        Self { status, headers, body: masker.mask(&body).into_owned() }
    }

    /// Ends the run if no retry can help, and otherwise passes the error on.
    fn explain(self, provider: &Provider, id: &str) -> Result<Answer, Refusal> {
        let Self { status, headers, body } = self;
        let parsed: Value = serde_json::from_str(&body).unwrap_or_default();
        let places =
            ["/error/message", "/0/error/message", "/errors/0/message", "/message", "/error"];
        let message = places.iter().find_map(|place| parsed.pointer(place)?.as_str());
        let message = message.unwrap_or(&body);
        let said = format!("HTTP {}: {}", status.as_u16(), one_line(message));
        let name = &provider.name;
        let rejected =
            |said| credential_problem(provider, &format!("{name} rejected the key ({said})"));
        let error = parsed.get("error").unwrap_or(&parsed);
        Err(match status.as_u16() {
            // The body stays out of the sandbox, as some providers quote a part of the key in it.
            401 => rejected("HTTP 401"),
            code if code == 402 || is_out_of_credit(error) => Refusal::out_of_credit(name, &said),
            403 if policy_code(error).is_none() => rejected(&said),
            400 if BAD_KEY.iter().any(|words| body.contains(words)) => rejected(&said),
            400 if message.contains("anthropic-workspace-id") => Refusal::Halt(format!(
                "{name} needs the key's workspace ({said}); set ANTHROPIC_WORKSPACE_ID to its id"
            )),
            300..=399 | 404 => misaddressed(provider, &format!("has no model `{id}` ({said})")),
            _ if parsed["error"].is_object() => return Ok(Answer::Error { status, headers, body }),
            _ => {
                let body = error_body("api_error", message);
                return Ok(Answer::Error { status, headers, body });
            }
        })
    }
}

/// The address, headers and body that the provider expects.
fn wrap(provider: &Provider, request: &Screened, body: &Value) -> (Url, HeaderMap, Vec<u8>) {
    let mut body: Map<String, Value> = body.as_object().cloned().unwrap_or_default();
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(
        USER_AGENT,
        HeaderValue::from_static(concat!("harness/", env!("CARGO_PKG_VERSION"))),
    );
    let known = |beta: &&str| {
        provider.betas.as_ref().is_none_or(|known| known.iter().any(|k| beta.starts_with(k)))
    };
    let betas: Vec<&str> = request.betas.iter().map(String::as_str).filter(known).collect();

    let id = request.model.id.as_str();
    let segments: Vec<String> = match provider.hosting {
        Hosting::Plain => {
            if request.wire == Wire::Messages {
                headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
            }
            request.wire.path().split('/').skip(1).map(str::to_owned).collect()
        }
        Hosting::Vertex => {
            body.shift_remove("model");
            body.insert("anthropic_version".into(), "vertex-2023-10-16".into());
            let method = if request.streams() { "streamRawPredict" } else { "rawPredict" };
            vec![format!("{id}:{method}")]
        }
        Hosting::Bedrock => {
            body.retain(|name, _| name != "model" && name != "stream");
            body.insert("anthropic_version".into(), "bedrock-2023-05-31".into());
            let method = if request.streams() { "invoke-with-response-stream" } else { "invoke" };
            vec!["model".to_owned(), id.to_owned(), method.to_owned()]
        }
    };
    if request.wire == Wire::Messages && !betas.is_empty() {
        if provider.hosting == Hosting::Bedrock {
            body.insert("anthropic_beta".into(), betas.into());
        } else if let Ok(list) = HeaderValue::try_from(betas.join(",")) {
            headers.insert("anthropic-beta", list);
        }
    }
    let mut url = provider.base_url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    (url, headers, Value::Object(body).to_string().into_bytes())
}

/// The body, failing once it passes `limit` bytes or falls silent.
fn chunks(response: reqwest::Response, limit: usize) -> Chunks {
    let next = |(mut response, left): (reqwest::Response, usize)| async move {
        let chunk = timeout(SILENCE, response.chunk()).await?;
        let Some(chunk) = chunk.map_err(|error| std::io::Error::other(error.without_url()))? else {
            return Ok(None);
        };
        let left = left.checked_sub(chunk.len());
        let left = left.ok_or_else(|| std::io::Error::other("the answer is too large"))?;
        Ok(Some((chunk, (response, left))))
    };
    stream::try_unfold((response, limit), next).boxed()
}

fn server_sent_events(chunks: Chunks) -> BoxStream<'static, Result<Event, BoxError>> {
    let with_data =
        |event: Sse| future::ok(event.data.map(|data| Event { name: event.event, data }));
    SseStream::from_bytes_stream(chunks).err_into().try_filter_map(with_data).boxed()
}

/// An error inside a successful answer may quote the key. What the model wrote stays as it is.
fn mask_error(json: String, masker: &Masker) -> String {
    if error_in(&json).is_some() { masker.mask(&json).into_owned() } else { json }
}

async fn collect(chunks: Chunks) -> std::io::Result<String> {
    let chunks: Vec<Bytes> = chunks.try_collect().await?;
    Ok(String::from_utf8_lossy(&chunks.concat()).into_owned())
}

fn credential_problem(provider: &Provider, problem: &str) -> Refusal {
    Refusal::Halt(format!("{problem}; check {}", provider.key_variable))
}

fn misaddressed(provider: &Provider, problem: &str) -> Refusal {
    let (name, origin) = (&provider.name, provider.base_url.origin().ascii_serialization());
    Refusal::Halt(format!("{name} at {origin} {problem}; check --model and the base URL"))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
