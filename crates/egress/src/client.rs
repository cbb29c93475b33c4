//! Our own outgoing HTTP, under the host's proxy and CA settings.

mod roots;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use harness_model::Env;
use harness_model::network::{Authority, is_loopback_name};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::CertificateDer;
use url::Url;

use self::roots::HostRoots;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, thiserror::Error)]
pub enum OutboundError {
    // The value is left out, since it may hold a password.
    #[error("{0} is not a proxy URL; write it as http://HOST:PORT")]
    Proxy(&'static str),
    #[error("cannot set up the HTTP client: {0}")]
    Client(String),
}

/// Cheap to make and to clone: nothing is read or built until it is needed.
#[derive(Clone)]
pub struct Outbound(Arc<Settings>);

struct Settings {
    proxies: Result<Arc<Proxies>, OutboundError>,
    roots: Arc<HostRoots>,
    tls: OnceLock<Result<Arc<rustls::ClientConfig>, OutboundError>>,
    http: OnceLock<Result<reqwest::Client, OutboundError>>,
}

impl Outbound {
    pub fn new(env: &Env) -> Self {
        let path = |name| env.get(name).map(PathBuf::from);
        Self(Arc::new(Settings {
            proxies: Proxies::new(env).map(Arc::new),
            roots: Arc::new(HostRoots::new(path("SSL_CERT_FILE"), path("SSL_CERT_DIR"))),
            tls: OnceLock::new(),
            http: OnceLock::new(),
        }))
    }

    /// One shared client. It follows no redirect, and limits only the time to connect.
    pub fn http(&self) -> Result<reqwest::Client, OutboundError> {
        self.0.http.get_or_init(|| self.build_http()).clone()
    }

    fn build_http(&self) -> Result<reqwest::Client, OutboundError> {
        let proxies = self.0.proxies.clone()?;
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(rustls::ClientConfig::clone(&*self.tls()?))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("harness/", env!("CARGO_PKG_VERSION")))
            .no_proxy();
        if proxies.https.is_some() || proxies.http.is_some() {
            builder = builder.proxy(reqwest::Proxy::custom(move |url| {
                let secure = url.scheme() == "https";
                proxies.intercept(&Authority::of(url)?, secure)?;
                if secure { proxies.https.clone() } else { proxies.http.clone() }
            }));
        }
        builder.build().map_err(|error| OutboundError::Client(error.to_string()))
    }

    /// The company proxy that connections to `to` go through, if any.
    pub(crate) fn via(
        &self,
        to: &Authority,
        secure: bool,
    ) -> Result<Option<Intercept>, OutboundError> {
        Ok(self.0.proxies.clone()?.intercept(to, secure))
    }

    pub(crate) fn roots(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        self.0.roots.load()
    }

    pub(crate) fn tls(&self) -> Result<Arc<rustls::ClientConfig>, OutboundError> {
        let build = || {
            let mut config = rustls::ClientConfig::builder_with_provider(crypto())
                .with_safe_default_protocol_versions()
                .map_err(|error| OutboundError::Client(error.to_string()))?
                .dangerous()
                .with_custom_certificate_verifier(self.0.roots.clone())
                .with_no_client_auth();
            config.alpn_protocols = vec![b"http/1.1".to_vec()];
            Ok(Arc::new(config))
        };
        self.0.tls.get_or_init(build).clone()
    }
}

pub(crate) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

struct Proxies {
    https: Option<Url>,
    http: Option<Url>,
    matcher: Matcher,
}

impl Proxies {
    fn new(env: &Env) -> Result<Self, OutboundError> {
        let https = proxy_url(env, ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])?;
        let http = proxy_url(env, ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"])?;
        let text = |url: &Option<Url>| url.as_ref().map(Url::to_string).unwrap_or_default();
        let exempt = env.get("no_proxy").or(env.get("NO_PROXY")).unwrap_or_default();
        let matcher = Matcher::builder()
            .https(text(&https))
            .http(text(&http))
            .no(exempt.to_owned())
            .build_lossy();
        Ok(Self { https, http, matcher })
    }

    fn intercept(&self, to: &Authority, secure: bool) -> Option<Intercept> {
        // A proxy's loopback is not ours, and plain HTTP to it would carry a token off the machine.
        if is_loopback_name(&to.host) {
            return None;
        }
        let scheme = if secure { "https" } else { "http" };
        self.matcher.intercept(&format!("{scheme}://{to}").parse().ok()?)
    }
}

fn proxy_url(env: &Env, names: [&'static str; 4]) -> Result<Option<Url>, OutboundError> {
    let Some((name, value)) = names.into_iter().find_map(|name| Some((name, env.get(name)?)))
    else {
        return Ok(None);
    };
    let value = if value.contains("://") { value.to_owned() } else { format!("http://{value}") };
    let url = Url::parse(&value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(Some).ok_or(OutboundError::Proxy(name))
}
