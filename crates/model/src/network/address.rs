//! Hosts in one spelling, and what kind of place an address is.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// A host and port. The host is in lower case, with no brackets and no final dot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Authority {
    pub host: String,
    pub port: u16,
}

impl Authority {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: canonical_host(host)?, port })
    }

    pub fn of(url: &Url) -> Option<Self> {
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback_name(&self.host)
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Reads a host as a resolver would, so that `0x7f.1` is known for the address that it is.
pub(super) fn canonical_host(text: &str) -> Option<String> {
    let host = text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text)).ok()?;
    match host {
        Host::Ipv4(address) => Some(address.to_string()),
        Host::Ipv6(address) => Some(address.to_canonical().to_string()),
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            let valid = name.split('.').all(|label| !label.is_empty() && label.bytes().all(plain));
            (valid && name.len() <= 253).then(|| name.to_owned())
        }
    }
}

/// Whether a host means this machine by its spelling alone.
pub fn is_loopback_name(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressKind {
    Public,
    Private,
    Loopback,
    /// Link-local, a cloud's metadata service, multicast or unspecified.
    Forbidden,
}

impl AddressKind {
    pub fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            [127, ..] => Self::Loopback,
            [0 | 224.., ..] | [169, 254, ..] => Self::Forbidden,
            // The metadata services of Alibaba, Azure and Oracle are not link-local.
            [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => Self::Forbidden,
            [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] => Self::Private,
            _ if address.is_private() => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let embedded = |high: u16, low: u16| {
            Self::of_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        };
        match address.segments() {
            _ if address.is_loopback() => Self::Loopback,
            // NAT64 and 6to4 lead to the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            [0 | 0xfe80..=0xfebf | 0xff00.., ..] => Self::Forbidden,
            // The metadata services of AWS and Google.
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, .., 0x254] => Self::Forbidden,
            [0x2000..=0x3fff, ..] => Self::Public,
            _ => Self::Private,
        }
    }
}
