//! The variables and files that make ordinary tools use the proxy and trust its CA.

use std::fs;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use aws_lc_rs::digest;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use harness_model::policy::REFUSALS_VARIABLE;
use rustls::pki_types::CertificateDer;

use super::Shared;

const PROXY_VARIABLES: [&str; 6] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "YARN_HTTPS_PROXY",
    "YARN_HTTP_PROXY",
];
const CA_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    // A `cafile` in the repository's `.npmrc` would replace Node's.
    "npm_config_cafile",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

const BUNDLE: &str = "ca.pem";
const TRUST_STORE: &str = "ca.jks";
const NODE_PRELOAD: &str = "fetch-proxy.cjs";
const REFUSALS: &str = "refusals.txt";

pub(super) fn write_files(shared: &Shared, dir: &Path, home: &Path) -> io::Result<()> {
    let mut roots = vec![shared.certificates.ca().map_err(io::Error::other)?.clone()];
    if shared.endpoints().any(|endpoint| endpoint.inspection.is_none()) {
        roots.extend(shared.upstream.outbound.roots().map_err(io::Error::other)?);
    }
    fs::write(dir.join(BUNDLE), roots.iter().map(pem).collect::<String>())?;
    fs::write(dir.join(TRUST_STORE), java_key_store(&roots))?;
    fs::write(dir.join(NODE_PRELOAD), include_bytes!("fetch-proxy.cjs"))?;
    shared.audit.leave_notes_in(&dir.join(REFUSALS))?;
    let mut home_files = shared.rules.iter().flat_map(|rule| &rule.home_files);
    home_files.try_for_each(|(name, content)| write_once(home, name, content))
}

pub(super) fn variables(
    shared: &Shared,
    address: SocketAddr,
    dir: &Path,
    home: &Path,
) -> Vec<(String, String)> {
    let [bundle, trust_store, preload, refusals] = [BUNDLE, TRUST_STORE, NODE_PRELOAD, REFUSALS]
        .map(|name| dir.join(name).display().to_string());
    // Only `127.0.0.1` has stand-ins, so a rule for `::1` is served through the proxy variables.
    let direct = match shared.named().any(|to| to.host == "::1") {
        true => "localhost,127.0.0.1,0.0.0.0",
        false => "localhost,127.0.0.1,0.0.0.0,::1",
    };
    let (host, port) = (address.ip(), address.port());
    let java = format!(
        "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true \"-Djavax.net.ssl.trustStore={trust_store}\" \
         \"-Duser.home={}\"",
        home.display()
    );
    let mut variables = Vec::new();
    let mut set = |names: &[&str], value: &str| {
        variables.extend(names.iter().map(|&name| (name.to_owned(), value.to_owned())));
    };
    set(&PROXY_VARIABLES, &format!("http://{address}"));
    set(&["NO_PROXY", "no_proxy"], direct);
    set(&CA_VARIABLES, &bundle);
    // With this, Node 20 reads all its roots at each start. With no rule, no host is ever shown.
    if !shared.rules.is_empty() {
        set(&["NODE_EXTRA_CA_CERTS"], &bundle);
    }
    set(&[REFUSALS_VARIABLE], &refusals);
    let containers = Vec::from_iter(shared.service_containers().map(|to| to.host));
    if !containers.is_empty() {
        set(&["HARNESS_SERVICE_HOSTS"], &containers.join(" "));
    }
    set(&["NODE_USE_ENV_PROXY"], "1");
    set(&["NODE_OPTIONS"], &format!("--require \"{preload}\""));
    set(&["JAVA_TOOL_OPTIONS"], &java);
    variables.extend(shared.rules.iter().flat_map(|rule| &rule.variables).cloned());
    variables
}

/// A command may have run in this home already, so nothing that is there is written through.
fn write_once(home: &Path, name: &str, content: &str) -> io::Result<()> {
    let path = home.join(name);
    let mut parents = path.ancestors().skip(1).take_while(|&parent| parent != home);
    if path.symlink_metadata().is_ok() || parents.any(Path::is_symlink) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(home))?;
    fs::File::create_new(path)?.write_all(content.as_bytes())
}

fn pem(certificate: &CertificateDer<'_>) -> String {
    let lines: Vec<String> =
        certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

/// The JKS format, which every JVM reads, under Java's default password.
fn java_key_store(roots: &[CertificateDer<'_>]) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = MAGIC_AND_VERSION.to_vec();
    store.extend((roots.len() as u32).to_be_bytes());
    for (index, root) in roots.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("root-{index}")));
        store.extend(0u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((root.len() as u32).to_be_bytes());
        store.extend(root.iter());
    }
    let mut sealed: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    sealed.extend(b"Mighty Aphrodite".iter().chain(&store));
    store.extend(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &sealed).as_ref());
    store
}
