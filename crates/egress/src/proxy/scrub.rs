//! Blanks a secret that a server echoes, as an error page or a debugging route may.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderValue, Response};
use http_body_util::BodyExt;
use hyper::body::Frame;

use crate::{Body, BoxError};

/// A shorter one could occur in a download by chance.
const MIN_SECRET_BYTES: usize = 8;

pub(super) fn scrub(response: Response<Body>, mut traces: Vec<Vec<u8>>) -> Response<Body> {
    traces.retain(|trace| trace.len() >= MIN_SECRET_BYTES);
    if traces.is_empty() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    head.extensions.clear();
    for value in head.headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        blank(&mut bytes, &traces);
        *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
    }
    Response::from_parts(
        head,
        Scrubbed { body: Some(body), traces, held: Vec::new() }.boxed_unsync(),
    )
}

/// Keeps the length. Returns where the bytes end in the start of a secret, or else their length.
fn blank(bytes: &mut [u8], traces: &[Vec<u8>]) -> usize {
    let mut settled = bytes.len();
    for trace in traces {
        let mut from = 0;
        while let Some(offset) = bytes[from..].iter().position(|&byte| byte == trace[0]) {
            let start = from + offset;
            if bytes[start..].starts_with(trace) {
                bytes[start..start + trace.len()].fill(b'*');
            } else if trace.starts_with(&bytes[start..]) {
                settled = settled.min(start);
            }
            from = start + 1;
        }
    }
    settled
}

struct Scrubbed {
    body: Option<Body>,
    traces: Vec<Vec<u8>>,
    /// What may be the start of a secret, until the next piece tells.
    held: Vec<u8>,
}

impl hyper::body::Body for Scrubbed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context)).transpose()?;
        let mut bytes = std::mem::take(&mut self.held);
        match frame.and_then(|frame| frame.into_data().ok()) {
            Some(data) => {
                bytes.extend_from_slice(&data);
                let settled = blank(&mut bytes, &self.traces);
                self.held = bytes.split_off(settled);
            }
            None => self.body = None,
        }
        Poll::Ready(Some(Ok(Frame::data(bytes.into()))))
    }
}
