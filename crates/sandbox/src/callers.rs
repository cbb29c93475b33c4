//! Finds the programs behind a connection to the supervisor.

use std::fs;
use std::net::{SocketAddr, SocketAddrV4};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Mutex;

use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use nix::sys::socket::{recv, send, socket};
use nix::unistd::Pid;

use crate::processes::descendants;
use crate::tcp_table;

const SOCK_DIAG_BY_FAMILY: u16 = 20;

pub struct Callers {
    keeper: Pid,
    /// Made in the sandbox's network.
    diagnostic: Option<Mutex<OwnedFd>>,
}

pub(crate) fn diagnostic_socket() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkSockDiag)
}

impl Callers {
    pub(crate) fn new(keeper: u32, diagnostic: Option<OwnedFd>) -> Self {
        Self { keeper: Pid::from_raw(keeper as i32), diagnostic: diagnostic.map(Mutex::new) }
    }

    /// The distinct executables, as named inside, of the sandbox's processes that hold the `client`
    /// end of a connection. Empty for a connection from anywhere else.
    pub fn programs(&self, client: SocketAddr, server: SocketAddr) -> Vec<PathBuf> {
        let (SocketAddr::V4(client), SocketAddr::V4(server)) = (client, server) else {
            return Vec::new();
        };
        let inode = self.ask_kernel(client, server).or_else(|| self.read_table(client, server));
        let Some(inode) = inode else { return Vec::new() };
        let holders = descendants(self.keeper).filter(|p| p.sockets().any(|held| held == inode));
        let executables =
            holders.map(|process| fs::read_link(format!("/proc/{}/exe", process.pid)));
        let mut programs: Vec<PathBuf> = executables.flatten().collect();
        programs.sort();
        programs.dedup();
        programs
    }

    /// One hash lookup, where the kernel has `tcp_diag`. The layouts are those of sock_diag(7).
    fn ask_kernel(&self, client: SocketAddrV4, server: SocketAddrV4) -> Option<u64> {
        const LOOPBACK_INDEX: u32 = 1;
        let mut request = [0u8; 72];
        let mut put =
            |at: usize, bytes: &[u8]| request[at..at + bytes.len()].copy_from_slice(bytes);
        put(0, &72u32.to_ne_bytes());
        put(4, &SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        put(6, &(libc::NLM_F_REQUEST as u16).to_ne_bytes());
        put(16, &[libc::AF_INET as u8, libc::IPPROTO_TCP as u8]);
        put(24, &client.port().to_be_bytes());
        put(26, &server.port().to_be_bytes());
        put(28, &client.ip().octets());
        put(44, &server.ip().octets());
        put(60, &LOOPBACK_INDEX.to_ne_bytes());
        put(64, &[0xff; 8]);
        let socket = self.diagnostic.as_ref()?.lock().ok()?;
        let mut reply = [0u8; 512];
        send(socket.as_raw_fd(), &request, MsgFlags::empty()).ok()?;
        recv(socket.as_raw_fd(), &mut reply, MsgFlags::empty()).ok()?;
        // With no such connection the kernel would answer with a listener, which has no peer.
        let found = reply[4..6] == request[4..6] && reply[20..24] == request[24..28];
        found.then_some(u32::from_ne_bytes(*reply[84..].first_chunk()?).into())
    }

    fn read_table(&self, client: SocketAddrV4, server: SocketAddrV4) -> Option<u64> {
        let inside = descendants(self.keeper).next()?.pid;
        let mut rows = tcp_table::rows(inside);
        rows.find(|row| row.local == client.into() && row.remote == server.into()).map(|r| r.inode)
    }
}
