//! The inspecting proxy.
//!
//! A `session` reads a client's requests, `admission` decides on each, `credentials` swaps the
//! placeholders, and `upstream` dials only addresses that it has vetted.

mod admission;
mod audit;
mod caller;
mod certificates;
mod credentials;
mod defaults;
mod environment;
mod forward;
mod operations;
mod path;
mod refusal;
mod scrub;
mod session;
mod upstream;
mod websocket;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use harness_model::network::{Authority, Endpoint, HostPattern, NetworkRule};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::audit::Audit;
pub use self::caller::{Caller, CallerLookup};
use self::certificates::Certificates;
pub use self::defaults::{Ask, Defaults};
pub use self::refusal::{Reason, Refusal, summary};
use self::session::{Door, Session};
use self::upstream::Upstream;
use crate::Service;
use crate::client::Outbound;

/// Further clients wait. Each takes two descriptors, of the 1,024 that a process usually has.
const MAX_CONNECTIONS: usize = 384;
/// Requests to services that are held in memory at once.
const MAX_BUFFERED: usize = 32;
/// The names under which a client reaches a loopback listener without the proxy variables.
const LOOPBACK_HOSTS: [&str; 2] = ["localhost", "127.0.0.1"];

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("cannot open the audit log {}: {source}", path.display())]
    AuditLog { path: PathBuf, source: io::Error },
    #[error("cannot make the proxy's certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

struct Shared {
    rules: Vec<NetworkRule>,
    defaults: Arc<Defaults>,
    services: Vec<(String, Arc<dyn Service>)>,
    buffers: Semaphore,
    lookup: CallerLookup,
    certificates: Certificates,
    upstream: Upstream,
    audit: Audit,
}

impl Shared {
    fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.rules.iter().flat_map(|rule| &rule.endpoints)
    }

    /// By the user's choice, and not only by a repository's.
    fn lists(&self, to: &Authority) -> bool {
        self.endpoints().any(|endpoint| endpoint.covers(to) && !endpoint.public_only)
    }

    /// The hosts and ports that a rule names exactly.
    fn named(&self) -> impl Iterator<Item = Authority> {
        self.endpoints().flat_map(|endpoint| {
            endpoint.ports.iter().filter_map(|&port| match &endpoint.host {
                HostPattern::Exact(host) if !endpoint.public_only => {
                    Some(Authority { host: host.clone(), port })
                }
                _ => None,
            })
        })
    }

    fn named_loopback(&self) -> impl Iterator<Item = Authority> {
        self.named()
            .filter(|to| {
                LOOPBACK_HOSTS.contains(&to.host.as_str()) || to.host.ends_with(".localhost")
            })
            .chain(self.service_containers())
    }

    /// CI names them with one word, and their clients speak no HTTP and so use no proxy.
    fn service_containers(&self) -> impl Iterator<Item = Authority> {
        self.named().filter(|to| {
            !(to.host.contains(['.', ':']) || to.host == "localhost")
                && self.endpoints().all(|it| it.inspection.is_none() || !it.covers(to))
        })
    }
}

impl Proxy {
    /// Each service answers at `/PREFIX/…` on the proxy's own address.
    pub fn new(
        rules: Vec<NetworkRule>,
        defaults: Arc<Defaults>,
        outbound: Outbound,
        services: Vec<(String, Arc<dyn Service>)>,
        audit_log: Option<&Path>,
        lookup: CallerLookup,
    ) -> Result<Self, ProxyError> {
        Ok(Self(Arc::new(Shared {
            rules,
            defaults,
            services,
            buffers: Semaphore::new(MAX_BUFFERED),
            lookup,
            certificates: Certificates::default(),
            upstream: Upstream::new(outbound),
            audit: Audit::open(audit_log)?,
        })))
    }

    /// The variables that lead tools to the proxy at `address`, and to what `write_files` writes.
    pub fn sandbox_env(
        &self,
        address: SocketAddr,
        dir: &Path,
        home: &Path,
    ) -> Vec<(String, String)> {
        environment::variables(&self.0, address, dir, home)
    }

    /// Writes the CA files to `dir`, and tools' settings to `home`.
    pub fn write_files(&self, dir: &Path, home: &Path) -> io::Result<()> {
        environment::write_files(&self.0, dir, home)
    }

    /// Ports of the host's loopback that a rule opens. Clients bypass the proxy variables for
    /// loopback, so inside the sandbox each of these must lead to `serve_loopback`.
    pub fn loopback_ports(&self) -> Vec<u16> {
        let mut ports: Vec<u16> = self.0.named_loopback().map(|to| to.port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Never returns. Dropping the future ends its connections.
    pub async fn serve(&self, listener: TcpListener) {
        self.accept(listener, Door::Proxy).await;
    }

    /// As `serve`, for clients that believe they are talking to `localhost:port`.
    pub async fn serve_loopback(&self, listener: TcpListener, port: u16) {
        self.accept(listener, Door::Loopback(port)).await;
    }

    /// Those since the last call.
    pub fn take_refusals(&self) -> Vec<Refusal> {
        self.0.audit.take_refusals()
    }

    async fn accept(&self, listener: TcpListener, door: Door) {
        let mut sessions = JoinSet::new();
        loop {
            while sessions.try_join_next().is_some() {}
            if sessions.len() >= MAX_CONNECTIONS {
                sessions.join_next().await;
            }
            match listener.accept().await {
                Ok((stream, _)) => drop(sessions.spawn(Session::run(self.0.clone(), stream, door))),
                // Out of descriptors, most likely, until a connection ends.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}
