//! A loopback HTTP or HTTPS server around a plain function. Every fake is one of these.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// As sent, still percent-encoded.
    pub path: String,
    pub raw_query: String,
    pub query: BTreeMap<String, String>,
    pub headers: http::HeaderMap,
    pub body: Bytes,
    pub received: Instant,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Payload,
}

pub enum Payload {
    Whole(Bytes),
    /// Each piece is sent as the iterator yields it, which may block. An error cuts the connection.
    Pieces(Box<dyn Iterator<Item = io::Result<Bytes>> + Send>),
    /// The connection closes with nothing sent.
    Lost,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, headers: Vec::new(), body: Payload::Whole(body.into()) }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn pieces(pieces: impl Iterator<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        Self { status: 200, headers: Vec::new(), body: Payload::Pieces(Box::new(pieces)) }
    }

    pub fn lost() -> Self {
        Self { status: 200, headers: Vec::new(), body: Payload::Lost }
    }

    #[must_use]
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
}

pub struct Server {
    port: u16,
    ca_pem: Option<String>,
    shared: Arc<Shared>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Server {
    /// The handler has a thread to itself, so it may block.
    pub fn http(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Box::new(handler), None)
    }

    /// Serves as `localhost` and `127.0.0.1`, under a new CA.
    pub fn https(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::https_as(&["localhost", "127.0.0.1"], handler)
    }

    pub fn https_as(
        names: &[&str],
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::start(Box::new(handler), Some(certify(names)))
    }

    fn start(
        handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
        tls: Option<(String, tokio_rustls::TlsAcceptor)>,
    ) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::new(Shared { handler, requests: Mutex::default() });
        let (ca_pem, acceptor) = tls.unzip();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.spawn(accept(listener, acceptor, shared.clone()));
        Self { port, ca_pem, shared, runtime: Some(runtime) }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// With no trailing slash.
    pub fn url(&self) -> String {
        match self.ca_pem {
            Some(_) => format!("https://localhost:{}", self.port),
            None => format!("http://127.0.0.1:{}", self.port),
        }
    }

    pub fn ca_pem(&self) -> &str {
        self.ca_pem.as_deref().expect("only an HTTPS server has a CA")
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

fn certify(names: &[&str]) -> (String, tokio_rustls::TlsAcceptor) {
    let mut ca = rcgen::CertificateParams::default();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name.push(rcgen::DnType::CommonName, format!("test CA {}", fastrand::u64(..)));
    let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let names: Vec<String> = names.iter().map(ToString::to_string).collect();
    let leaf = rcgen::CertificateParams::new(names).unwrap().signed_by(&key, &ca).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (ca.pem(), Arc::new(config.with_single_cert(vec![leaf.der().clone()], key).unwrap()).into())
}

async fn accept(
    listener: std::net::TcpListener,
    tls: Option<tokio_rustls::TlsAcceptor>,
    shared: Arc<Shared>,
) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).ok();
        let (tls, shared) = (tls.clone(), shared.clone());
        tokio::spawn(async move {
            match tls {
                None => serve(stream, shared).await,
                Some(tls) => {
                    if let Ok(stream) = tls.accept(stream).await {
                        serve(stream, shared).await;
                    }
                }
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) {
    let service = hyper::service::service_fn(|request| answer(request, shared.clone()));
    // A client that hangs up is no fault of the server's.
    hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok();
}

type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, io::Error>;

async fn answer(
    request: http::Request<Incoming>,
    shared: Arc<Shared>,
) -> io::Result<http::Response<Body>> {
    let (head, body) = request.into_parts();
    let raw_query = head.uri.query().unwrap_or_default().to_owned();
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: url::form_urlencoded::parse(raw_query.as_bytes()).into_owned().collect(),
        raw_query,
        headers: head.headers,
        body: body.collect().await.map_err(io::Error::other)?.to_bytes(),
        received: Instant::now(),
    };
    shared.requests.lock().unwrap().push(request.clone());
    let reply = tokio::task::spawn_blocking(move || (shared.handler)(&request)).await?;
    let body = match reply.body {
        Payload::Whole(bytes) => Full::new(bytes).map_err(io::Error::other).boxed_unsync(),
        Payload::Pieces(pieces) => stream(pieces),
        Payload::Lost => return Err(io::Error::other("the reply is lost on purpose")),
    };
    let response = http::Response::builder().status(reply.status);
    let response = reply
        .headers
        .into_iter()
        .fold(response, |response, (name, value)| response.header(name, value));
    response.body(body).map_err(io::Error::other)
}

fn stream(pieces: Box<dyn Iterator<Item = io::Result<Bytes>> + Send>) -> Body {
    let (sender, mut receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        for piece in pieces {
            if piece.is_err() {
                // The server drops what it has not flushed when a body fails.
                std::thread::sleep(Duration::from_millis(20));
            }
            if sender.blocking_send(piece.map(Frame::data)).is_err() {
                break;
            }
        }
    });
    StreamBody::new(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)))
        .boxed_unsync()
}
