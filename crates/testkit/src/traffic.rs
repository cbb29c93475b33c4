//! What stands between a client and any fake forge: it records, counts and injects faults.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::Value;

use crate::server::{Payload, Reply, Request};

/// A request that is about to be handled.
pub struct Call<'a> {
    pub request: &'a Request,
    /// Counts from 1 among the requests that mean to change something, since the last `reset`.
    pub write: Option<usize>,
}

impl Call<'_> {
    /// Whether the path has one of these endings, such as each forge's name for one thing.
    pub fn is_for(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.request.path.ends_with(ending))
    }
}

pub enum Fault {
    /// The forge acts, and the connection closes with nothing sent.
    LoseReply,
    /// The forge acts, calls back, and sends nothing: for killing the client.
    Then(Box<dyn FnOnce() + Send>),
    /// The forge acts, and answers with this status all the same.
    FailAfter(u16),
    /// The forge does nothing and sends this, which may be `Reply::lost()`.
    Answer(Reply),
    Delay(Duration),
}

impl Fault {
    pub fn status(status: u16) -> Self {
        Self::Answer(Reply::json(status, &serde_json::json!({"message": "Injected fault"})))
    }

    /// A 429 that asks for a wait.
    pub fn retry_after(seconds: u64) -> Self {
        Self::Answer(Reply::new(429, "").header("retry-after", seconds))
    }
}

#[derive(Debug, Clone)]
pub struct Exchange {
    pub request: Request,
    pub write: bool,
    /// What the forge answered, whether or not that arrived. `None` if a fault came first.
    pub status: Option<u16>,
    pub reply: Bytes,
    pub answered: Instant,
}

impl Exchange {
    /// Such as `POST /api/v3/repos/acme/widgets/issues`.
    pub fn line(&self) -> String {
        format!("{} {}", self.request.method, self.request.path)
    }
}

type Hook = dyn Fn(&Call) -> Option<Fault> + Send + Sync;

#[derive(Default)]
struct Inner {
    hook: Option<Arc<Hook>>,
    latency: Duration,
    writes: usize,
    exchanges: Vec<Exchange>,
    /// From before the last reset.
    earlier: Vec<Exchange>,
}

#[derive(Clone, Default)]
pub struct Traffic(Arc<Mutex<Inner>>);

impl Traffic {
    /// Asks `hook` about each request from now on. It may block, and may change the fake.
    pub fn inject(&self, hook: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) {
        self.0.lock().unwrap().hook = Some(Arc::new(hook));
    }

    /// Injects a fault into the first request that matches.
    pub fn once(&self, matches: impl Fn(&Call) -> bool + Send + Sync + 'static, fault: Fault) {
        let fault = Mutex::new(Some(fault));
        self.inject(move |call| fault.lock().unwrap().take_if(|_| matches(call)));
    }

    pub fn on_write(&self, number: usize, fault: Fault) {
        self.once(move |call| call.write == Some(number), fault);
    }

    /// Makes every request take this long.
    pub fn set_latency(&self, latency: Duration) {
        self.0.lock().unwrap().latency = latency;
    }

    /// Forgets the exchanges so far, and the hook.
    pub fn reset(&self) {
        let mut inner = self.0.lock().unwrap();
        let forgotten = std::mem::take(&mut inner.exchanges);
        inner.earlier.extend(forgotten);
        (inner.hook, inner.writes) = (None, 0);
    }

    /// In the order in which they were answered.
    pub fn exchanges(&self) -> Vec<Exchange> {
        self.0.lock().unwrap().exchanges.clone()
    }

    /// The line of each write that the forge accepted.
    pub fn writes(&self) -> Vec<String> {
        let accepted = |it: &&Exchange| it.write && it.status.is_some_and(|status| status < 300);
        self.exchanges().iter().filter(accepted).map(Exchange::line).collect()
    }

    /// The most requests of which each began after the one before was answered. Set a latency
    /// first, or requests that were sent together may not overlap.
    pub fn round_trips(&self) -> usize {
        let mut free = None;
        let mut follows = |exchange: &&Exchange| {
            let follows = free.is_none_or(|free| exchange.request.received >= free);
            free = if follows { Some(exchange.answered) } else { free };
            follows
        };
        self.exchanges().iter().filter(&mut follows).count()
    }

    /// Writes every exchange that the forge answered to a new JSON file in a folder.
    pub fn save(&self, folder: &std::path::Path) {
        let inner = self.0.lock().unwrap();
        let answered =
            inner.earlier.iter().chain(&inner.exchanges).filter(|it| it.status.is_some());
        let show = |Exchange { request, status, reply, .. }: &Exchange| {
            serde_json::json!({
                "method": request.method, "path": request.path, "query": request.query,
                "body": request.json(), "form": crate::gitlab::form(request), "status": status,
                "reply": serde_json::from_slice::<Value>(reply).unwrap_or_default(),
            })
        };
        let path = folder.join(format!("{}.json", fastrand::u64(..)));
        crate::git::write(&path, answered.map(show).collect::<Value>().to_string());
    }

    /// A fake passes each request through here.
    pub fn serve(&self, request: &Request, write: bool, handle: impl FnOnce() -> Reply) -> Reply {
        let (hook, latency, number) = {
            let mut inner = self.0.lock().unwrap();
            inner.writes += usize::from(write);
            (inner.hook.clone(), inner.latency, inner.writes)
        };
        let fault = hook.and_then(|hook| hook(&Call { request, write: write.then_some(number) }));
        let delay = if let Some(Fault::Delay(delay)) = fault { delay } else { Duration::ZERO };
        std::thread::sleep(latency + delay);
        let record = |status, reply| {
            let mut inner = self.0.lock().unwrap();
            let (request, answered) = (request.clone(), Instant::now());
            inner.exchanges.push(Exchange { request, write, status, reply, answered });
        };
        if let Some(Fault::Answer(reply)) = fault {
            record(None, Bytes::new());
            return reply;
        }
        let reply = handle();
        let body = if let Payload::Whole(body) = &reply.body { body.clone() } else { Bytes::new() };
        record(Some(reply.status), body);
        match fault {
            Some(Fault::LoseReply) => Reply::lost(),
            Some(Fault::Then(callback)) => {
                callback();
                Reply::lost()
            }
            Some(Fault::FailAfter(status)) => Reply::new(status, ""),
            _ => reply,
        }
    }
}
