//! Passes an answer to the sandbox as it arrives, metering and recording it on the way.

use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use harness_model::failure::Category;
use harness_model::inference::{TURNS_LEFT_HEADER, is_out_of_credit};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::answer::{Answer, Event, json_response};
use super::ledger::Ticket;
use super::meter::Meter;
use super::recording::Taped;
use super::refusal::{Refusal, error_body};
use super::screen::Screened;
use super::{Shared, Source};
use crate::{Body, BoxError};

/// While a provider sends no event, the client gets a comment this often, lest it hang up.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// How Ollama signs its answers on Chat, under whatever name it was configured.
const OLLAMA: &str = r#""system_fingerprint":"fp_ollama""#;

/// The books and the recording are written before the client sees an answer's end, because the
/// run may be over a moment later.
pub(super) struct Relay<'a> {
    gateway: &'a Shared,
    request: &'a Screened,
    ticket: Ticket<'a>,
}

impl<'a> Relay<'a> {
    pub(super) fn new(gateway: &'a Shared, request: &'a Screened, ticket: Ticket<'a>) -> Self {
        Self { gateway, request, ticket }
    }

    pub(super) async fn run(self, answer: Answer, reply: oneshot::Sender<Response<Body>>) {
        let turns_left = self.ticket.turns_left;
        let send = |mut response: Response<Body>| {
            response.headers_mut().insert(TURNS_LEFT_HEADER, turns_left.into());
            reply.send(response).ok();
        };
        match answer {
            Answer::Error { status, headers, body } => {
                // Others are passing troubles, which a replay can do without.
                if status == StatusCode::BAD_REQUEST {
                    self.record(|| Taped::Rejected(body.clone()));
                }
                self.ticket.refund();
                let mut response = json_response(status, body);
                response.headers_mut().extend(headers);
                send(response);
            }
            Answer::Whole(body) => {
                let mut meter = Meter::new(self.request);
                meter.whole(&body);
                self.ticket.update(meter.usage());
                self.record(|| Taped::Whole(body.clone()));
                let response = match self.check_input(&meter, &body) {
                    Ok(()) => json_response(StatusCode::OK, body),
                    Err(refusal) => self.gateway.refuse(&refusal),
                };
                drop(self);
                send(response);
            }
            Answer::Stream(events) => {
                // Unbounded, so that a client which stops reading cannot stop the meter. The size
                // of an answer is limited where it is read.
                let (client, mut queue) = mpsc::unbounded_channel();
                let queued = stream::poll_fn(move |context| queue.poll_recv(context));
                let body = StreamBody::new(queued.map_ok(Frame::data)).boxed_unsync();
                let mut response = Response::new(body);
                let kind = HeaderValue::from_static("text/event-stream");
                response.headers_mut().insert(CONTENT_TYPE, kind);
                send(response);
                self.stream(events.fuse().boxed(), client).await;
            }
        }
    }

    async fn stream(
        self,
        mut events: BoxStream<'static, Result<Event, BoxError>>,
        client: mpsc::UnboundedSender<Result<bytes::Bytes, BoxError>>,
    ) {
        let mut meter = Meter::new(self.request);
        let mut seen = Vec::new();
        let last = loop {
            let event = match timeout(KEEP_ALIVE, events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(error))) => break Some(Err(error)),
                Ok(None) => break None,
                Err(_) => {
                    client.send(Ok(": keep-alive\n\n".into())).ok();
                    continue;
                }
            };
            let (is_last, bytes) = (meter.event(&event), event.encode());
            self.ticket.update(meter.usage());
            let mut checked = self.check_credit(&event);
            seen.push(event);
            if is_last {
                checked = checked.and_then(|()| self.check_input(&meter, &seen[0].data));
            }
            if let Err(refusal) = checked {
                let reason = refusal.to_string();
                let data = error_body("invalid_request_error", &reason);
                self.gateway.halt(Category::ModelError, &reason);
                break Some(Ok(Event { name: Some("error".to_owned()), data }.encode()));
            } else if is_last {
                break Some(Ok(bytes));
            }
            client.send(Ok(bytes)).ok();
        };
        let cut = matches!(last, Some(Err(_)));
        self.record(|| if cut { Taped::Cut(seen) } else { Taped::Stream(seen) });
        drop(self);
        last.map(|last| client.send(last));
        drop(client);
        // Reading to the end lets the next request use the same connection.
        while !cut && matches!(events.next().await, Some(Ok(_))) {}
    }

    fn check_credit(&self, event: &Event) -> Result<(), Refusal> {
        match event.error().filter(is_out_of_credit) {
            Some(error) => {
                let said = error["message"].as_str().unwrap_or_default();
                Err(Refusal::out_of_credit(&self.request.model.provider, said))
            }
            None => Ok(()),
        }
    }

    /// `start` is how the answer began.
    fn check_input(&self, meter: &Meter<'_>, start: &str) -> Result<(), Refusal> {
        let (Source::Live(..), Some(reported)) = (&self.gateway.source, meter.reported_input())
        else {
            return Ok(());
        };
        let is_ollama = self.request.model.provider == "ollama" || start.contains(OLLAMA);
        self.gateway.input_counts.check(self.request, reported, is_ollama).map_err(Refusal::Halt)
    }

    fn record(&self, answer: impl FnOnce() -> Taped) {
        let Source::Live(upstream, Some(recorder)) = &self.gateway.source else { return };
        let answer = answer().masked(upstream.masker());
        if let Err(error) = recorder.add(&self.gateway.agent, self.request, answer) {
            self.gateway.halt(Category::ModelError, &error);
        }
    }
}
