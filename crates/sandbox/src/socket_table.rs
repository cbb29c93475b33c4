//! The kernel's table of sockets: by sock_diag(7), or where that is missing, slowly, from /proc.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use nix::sys::socket::{recv, send, socket};
use nix::unistd::{Pid, getpid};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const LISTENING: u8 = 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Tcp,
    Udp,
}

/// Answers about the network in which its socket was made.
pub(crate) struct SocketTable(pub(crate) Option<OwnedFd>);

pub(crate) fn diagnostic_socket() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkSockDiag)
}

impl SocketTable {
    /// The inode of the TCP socket on loopback that has these ends, or if `remote` has no port, of
    /// the listener that a connection would reach. It takes one hash lookup.
    pub(crate) fn find(&self, local: SocketAddr, remote: SocketAddr) -> Option<u64> {
        let socket = self.0.as_ref()?.as_raw_fd();
        let mut reply = [0; 1024];
        send(socket, &request(Protocol::Tcp, 0, local, remote), MsgFlags::empty()).ok()?;
        let length = recv(socket, &mut reply, MsgFlags::empty()).ok()?;
        let ports = (local.port(), remote.port());
        entry(&reply[..length]).filter(|entry| entry.ports == ports).map(|entry| entry.inode)
    }

    /// The inode of each TCP listener, or each UDP socket, that has `port` on any address.
    pub(crate) fn on_port(&self, protocol: Protocol, port: u16) -> Vec<u64> {
        let everywhere = [IpAddr::from([0u8; 4]), IpAddr::from([0u8; 16])];
        let dumps = everywhere.map(|ip| self.dump(protocol, SocketAddr::new(ip, port)));
        if let [Some(v4), Some(v6)] = dumps {
            return [v4, v6].concat();
        }
        let serving =
            rows(getpid(), protocol).filter(|it| it.listening || protocol == Protocol::Udp);
        serving.filter(|row| row.local.port() == port).map(|row| row.inode).collect()
    }

    fn dump(&self, protocol: Protocol, local: SocketAddr) -> Option<Vec<u64>> {
        let socket = self.0.as_ref()?.as_raw_fd();
        let request = request(protocol, libc::NLM_F_DUMP, local, SocketAddr::new(local.ip(), 0));
        send(socket, &request, MsgFlags::empty()).ok()?;
        let (mut buffer, mut inodes) = (vec![0; 32 << 10], Vec::new());
        loop {
            let length = recv(socket, &mut buffer, MsgFlags::empty()).ok()?;
            let mut rest = &buffer[..length];
            while let Some(&size) = rest.first_chunk() {
                let Some(entry) = entry(rest) else {
                    let is_done = rest.get(4..6)? == (libc::NLMSG_DONE as u16).to_ne_bytes();
                    return (is_done && rest.get(16..20)? == [0; 4]).then_some(inodes);
                };
                inodes.extend((entry.ports.0 == local.port()).then_some(entry.inode));
                rest = rest.get(u32::from_ne_bytes(size).next_multiple_of(4) as usize..)?;
            }
        }
    }
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(protocol: Protocol, flags: i32, local: SocketAddr, remote: SocketAddr) -> [u8; 72] {
    const LOOPBACK_INDEX: u32 = 1;
    let (number, states) = match protocol {
        Protocol::Tcp => (libc::IPPROTO_TCP, 1 << LISTENING),
        Protocol::Udp => (libc::IPPROTO_UDP, u32::MAX),
    };
    let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let mut request = [0; 72];
    let mut put = |at: usize, bytes: &[u8]| request[at..at + bytes.len()].copy_from_slice(bytes);
    put(0, &72u32.to_ne_bytes());
    put(4, &SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    put(6, &((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes());
    put(16, &[family as u8, number as u8]);
    put(20, &states.to_ne_bytes());
    for (end, port_at, ip_at) in [(local, 24, 28), (remote, 26, 44)] {
        put(port_at, &end.port().to_be_bytes());
        match end.ip() {
            IpAddr::V4(ip) => put(ip_at, &ip.octets()),
            IpAddr::V6(ip) => put(ip_at, &ip.octets()),
        }
    }
    put(60, &LOOPBACK_INDEX.to_ne_bytes());
    put(64, &[0xff; 8]);
    request
}

struct Entry {
    /// Local and remote.
    ports: (u16, u16),
    inode: u64,
}

/// An `nlmsghdr` and an `inet_diag_msg`.
fn entry(message: &[u8]) -> Option<Entry> {
    let message = message.first_chunk::<88>()?;
    let port = |at: usize| u16::from_be_bytes([message[at], message[at + 1]]);
    let inode = u32::from_ne_bytes(*message.last_chunk()?).into();
    (message[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes())
        .then(|| Entry { ports: (port(20), port(22)), inode })
}

pub(crate) struct Row {
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    listening: bool,
    pub(crate) inode: u64,
}

/// The sockets of a process's network.
pub(crate) fn rows(pid: Pid, protocol: Protocol) -> impl Iterator<Item = Row> {
    let names = if protocol == Protocol::Tcp { ["tcp", "tcp6"] } else { ["udp", "udp6"] };
    names.into_iter().flat_map(move |name| {
        let table = fs::read_to_string(format!("/proc/{pid}/net/{name}")).unwrap_or_default();
        table.lines().filter_map(row).collect::<Vec<_>>()
    })
}

/// Whether this is a local stream socket that neither listens nor is connected. A socket's name can
/// forge a line of the table, so nothing may be allowed on this ground.
pub(crate) fn is_unused_local(inode: u64) -> bool {
    let (table, inode) = (fs::read("/proc/net/unix").unwrap_or_default(), inode.to_string());
    String::from_utf8_lossy(&table).lines().any(|line| {
        let columns = Vec::from_iter(line.split_whitespace().skip(3).take(4));
        matches!(columns[..], ["00000000", "0001" | "0005", "01", it] if it == inode)
    })
}

fn row(line: &str) -> Option<Row> {
    let columns: Vec<&str> = line.split_whitespace().collect();
    let inode = columns.get(9)?.parse().ok()?;
    let (local, remote) = (address(columns[1])?, address(columns[2])?);
    Some(Row { local, remote, listening: columns[3] == "0A", inode })
}

/// The address is printed as 32-bit words in the machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let v6 = bytes.first_chunk::<16>().map(|&octets| IpAddr::from(octets).to_canonical());
    let ip = v6.or_else(|| bytes.first_chunk::<4>().map(|&octets| octets.into()))?;
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
