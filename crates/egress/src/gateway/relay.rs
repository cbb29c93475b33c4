//! Passes an answer to the sandbox as it arrives, metering and recording it on the way.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use harness_model::inference::TURNS_LEFT_HEADER;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::{mpsc, oneshot};

use super::answer::{Answer, Event, json_response};
use super::ledger::Ticket;
use super::meter::Meter;
use super::recording::Taped;
use super::screen::Screened;
use super::{Shared, Source};
use crate::{Body, BoxError};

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
                drop(self);
                send(json_response(StatusCode::OK, body));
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
            let event = match events.next().await {
                Some(Ok(event)) => event,
                Some(Err(error)) => break Some(Err(error)),
                None => break None,
            };
            let (is_last, bytes) = (meter.event(&event), event.encode());
            self.ticket.update(meter.usage());
            seen.push(event);
            if is_last {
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

    fn record(&self, answer: impl FnOnce() -> Taped) {
        let Source::Live(upstream, Some(recorder)) = &self.gateway.source else { return };
        let answer = answer().masked(upstream.masker());
        if let Err(error) = recorder.add(&self.gateway.agent, self.request, answer) {
            self.gateway.halt(error.to_string());
        }
    }
}
