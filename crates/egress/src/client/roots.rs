//! The usual verification of servers, against roots that are read on first use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::crypto;

/// Where Debian, Red Hat, SUSE and Alpine keep their bundles.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

#[derive(Debug)]
pub(super) struct HostRoots {
    file: Option<PathBuf>,
    folders: Option<PathBuf>,
    algorithms: WebPkiSupportedAlgorithms,
    verifier: OnceLock<Result<Arc<WebPkiServerVerifier>, Error>>,
}

impl HostRoots {
    pub(super) fn new(file: Option<PathBuf>, folders: Option<PathBuf>) -> Self {
        let algorithms = crypto().signature_verification_algorithms;
        Self { file, folders, algorithms, verifier: OnceLock::new() }
    }

    /// As in OpenSSL, `SSL_CERT_FILE` adds to the system's roots unless `SSL_CERT_DIR` is set too.
    pub(super) fn load(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let read = rustls_native_certs::load_certs_from_paths;
        let mut roots = Vec::new();
        if let Some(file) = &self.file {
            roots = read(Some(file), None).certs;
            if roots.is_empty() {
                return Err(format!("SSL_CERT_FILE: no PEM certificate in {}", file.display()));
            }
        }
        for folder in self.folders.iter().flat_map(std::env::split_paths) {
            roots.extend(read(None, Some(&folder)).certs);
        }
        if self.file.is_none() || self.folders.is_none() {
            let bundle = SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.exists());
            roots.extend(read(bundle, None).certs);
        }
        Ok(roots)
    }

    fn build(&self) -> Result<Arc<WebPkiServerVerifier>, Error> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(self.load().map_err(Error::General)?);
        WebPkiServerVerifier::builder_with_provider(Arc::new(store), crypto()).build().map_err(
            |_| Error::General("no CA roots; install ca-certificates or set SSL_CERT_FILE".into()),
        )
    }
}

impl ServerCertVerifier for HostRoots {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verifier = self.verifier.get_or_init(|| self.build()).clone()?;
        verifier.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
