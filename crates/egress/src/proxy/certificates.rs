//! A CA that lives for one sandbox, and whose key never leaves memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::ProxyError;
use crate::lock;

const VALID_DAYS: i64 = 90;
/// A wildcard lets a client ask for any number of hosts.
const MAX_KEPT: usize = 256;

#[derive(Default)]
pub(super) struct Certificates {
    ca: OnceLock<CertifiedIssuer<'static, KeyPair>>,
    servers: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Certificates {
    fn issuer(&self) -> Result<&CertifiedIssuer<'static, KeyPair>, ProxyError> {
        if let Some(ca) = self.ca.get() {
            return Ok(ca);
        }
        let mut params = parameters("harness sandbox CA", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(self.ca.get_or_init(|| ca))
    }

    pub(super) fn ca(&self) -> Result<&CertificateDer<'static>, ProxyError> {
        Ok(self.issuer()?.der())
    }

    pub(super) fn server(&self, hosts: &[&str]) -> Result<Arc<ServerConfig>, ProxyError> {
        let key = hosts.join(" ");
        let mut servers = lock(&self.servers);
        if let Some(config) = servers.get(&key) {
            return Ok(config.clone());
        }
        if servers.len() >= MAX_KEPT {
            servers.clear();
        }
        let config = Arc::new(self.issue(hosts)?);
        servers.insert(key, config.clone());
        Ok(config)
    }

    fn issue(&self, hosts: &[&str]) -> Result<ServerConfig, ProxyError> {
        let mut params = parameters("harness sandbox proxy", hosts)?;
        // Python's strict verification asks for all of these.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, self.issuer()?)?.der().clone();
        let mut config = ServerConfig::builder_with_provider(crate::client::crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // Over loopback a ticket costs more to issue than it ever saves.
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

fn parameters(name: &str, hosts: &[&str]) -> Result<CertificateParams, rcgen::Error> {
    let midnight_in = |days: i64| {
        let day = Offset::UTC.to_datetime(Timestamp::now() + SignedDuration::from_hours(24 * days));
        rcgen::date_time_ymd(
            day.year().into(),
            day.month().unsigned_abs(),
            day.day().unsigned_abs(),
        )
    };
    let mut params =
        CertificateParams::new(hosts.iter().map(|&host| host.into()).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = midnight_in(-1);
    params.not_after = midnight_in(VALID_DAYS);
    Ok(params)
}
