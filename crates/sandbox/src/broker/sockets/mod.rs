//! Sockets on the host's network: they reach the doors and the sandbox's own servers, and no more.
//!
//! The keeper makes each socket, or is handed it, and holds a copy, of a stream until it connects or
//! listens. It cannot borrow one later, because Docker's default profile forbids `pidfd_getfd`.

mod datagrams;
mod handover;
mod held;
mod names;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::socket::{AddressFamily, MsgFlags, SockType, SockaddrStorage, UnixAddr};
use nix::sys::socket::{connect, getsockname, getsockopt, sendto, setsockopt, sockopt};

use self::handover::Handover;
use self::held::Held;
use self::names::{Destination, LocalName};
use super::call::{Answer, Call, Reply};
use crate::processes::{open_sockets, socket_inode};
use crate::socket_table::{Protocol, SocketTable, diagnostic_socket, is_unused_local};
use crate::{Spec, marks, sys};

/// When this many more sockets are known, those that the sandbox has closed are let go.
const SWEEP_AFTER: usize = 256;
const SERVERS_KEPT: usize = 4096;
/// More than a socket's buffer takes by default.
const LARGEST_DATAGRAM: usize = 256 << 10;
/// For a program without the library, which has inherited a socket that one with it made.
const NOT_HANDED_OVER: Errno = Errno::EPERM;

pub(super) struct Sockets<'a> {
    spec: &'a Spec,
    started: SystemTime,
    table: SocketTable,
    /// By inode, as are the next two. Streams that neither connect nor listen yet.
    streams: HashMap<u64, Arc<Held>>,
    datagrams: HashMap<u64, Arc<Held>>,
    servers: HashMap<u64, Server>,
    /// Made when it is first asked for.
    handover: Option<Handover>,
    sweep_at: usize,
    /// Some socket has SO_REUSEPORT, without which no two listeners share an address.
    shares_ports: bool,
}

struct Server {
    /// If it is a local socket.
    name: Option<LocalName>,
    /// The descriptor that began to listen, as a link in /proc.
    descriptor: PathBuf,
}

impl<'a> Sockets<'a> {
    pub(super) fn new(spec: &'a Spec, started: SystemTime) -> Self {
        Self {
            spec,
            started,
            table: SocketTable(diagnostic_socket().ok()),
            streams: HashMap::new(),
            datagrams: HashMap::new(),
            servers: HashMap::new(),
            handover: None,
            sweep_at: SWEEP_AFTER,
            shares_ports: false,
        }
    }

    pub(super) fn create(&mut self, call: &Call) -> Answer {
        let (family, kind, protocol) = (call.int(0), call.int(1), call.int(2));
        let is_datagram = kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == libc::SOCK_DGRAM;
        let usual = if is_datagram { libc::IPPROTO_UDP } else { libc::IPPROTO_TCP };
        if family != libc::AF_UNIX && ![0, usual].contains(&protocol) {
            return Err(Errno::EPROTONOSUPPORT.into());
        }
        if self.known() >= self.sweep_at {
            self.sweep();
        }
        if protocol == marks::HANDOVER {
            self.take_over();
            let handover = self.handover.take().map_or_else(Handover::new, Ok)?;
            return call.reply_with(&self.handover.insert(handover).theirs, true);
        }
        // SAFETY: `socket` takes plain numbers and returns a new descriptor.
        let socket = unsafe { sys::new_descriptor(libc::socket(family, kind, protocol).into()) }?;
        let socket = Held::new(socket)?;
        if family != libc::AF_UNIX {
            tie_to_loopback(&socket)?;
        }
        if is_datagram {
            datagrams::shut_for_sending(&socket)?;
        }
        let inode = nix::sys::stat::fstat(&socket)?.st_ino;
        let reply = call.reply_with(&socket, kind & libc::SOCK_CLOEXEC != 0)?;
        let held = if is_datagram { &mut self.datagrams } else { &mut self.streams };
        held.insert(inode, socket.into());
        Ok(reply)
    }

    fn take_over(&mut self) {
        for socket in self.handover.iter().flat_map(Handover::take) {
            if let Ok(about) = nix::sys::stat::fstat(&socket) {
                self.streams.insert(about.st_ino, socket.into());
            }
        }
    }

    /// Any address may be bound: Landlock judges a path, and a port is on loopback.
    pub(super) fn bind(&mut self, call: &Call) -> Answer {
        // Our copy of a socket that was bound and then closed would still hold its port or name.
        let claim = |address: SockaddrStorage| match names::internet(&address) {
            Some(address) => (address.port() != 0).then(|| address.port().to_be_bytes().to_vec()),
            None => Some([&b"..."[..], address.as_unix_addr()?.as_abstract()?].concat()),
        };
        if let Some(wanted) = names::address(call, 1).ok().and_then(claim) {
            let held = self.streams.values().chain(self.datagrams.values());
            let mut claims = held.filter_map(|socket| claim(getsockname(socket.as_raw_fd()).ok()?));
            if claims.any(|claim| claim == wanted) {
                self.sweep();
            }
        }
        Ok(Reply::Proceed)
    }

    pub(super) fn listen(&mut self, call: &Call) -> Answer {
        self.take_over();
        let inode = inode_of(call)?;
        if let Some(socket) = self.streams.remove(&inode) {
            let name = LocalName::bound(call, &socket, &self.spec.shares, self.started);
            self.servers.insert(inode, Server { name, descriptor: call.descriptor(call.int(0)) });
        } else if !self.servers.contains_key(&inode) && is_unused_local(inode) {
            return Err(NOT_HANDED_OVER.into());
        }
        Ok(Reply::Proceed)
    }

    pub(super) fn share_port(&mut self) -> Answer {
        self.shares_ports = true;
        Ok(Reply::Proceed)
    }

    pub(super) fn connect(&mut self, call: &Call) -> Answer {
        self.take_over();
        let (inode, address) = (inode_of(call)?, names::address(call, 1)?);
        if let Some(socket) = self.datagrams.get(&inode) {
            return self.set_peer(call, socket, &address);
        }
        let Some(socket) = self.streams.get(&inode).cloned() else {
            let is_unused = address.as_unix_addr().is_some() && is_unused_local(inode);
            return Err(if is_unused { NOT_HANDED_OVER } else { Errno::EISCONN }.into());
        };
        let to = match address.as_unix_addr() {
            Some(local) => self.own_local_server(call, &socket, local)?,
            None => self.route(names::on_loopback(&address)?)?.into(),
        };
        // On loopback a connection is nearly always made at once, which saves starting a thread.
        let flags = OFlag::from_bits_retain(fcntl(&socket, FcntlArg::F_GETFL)?);
        let blocks = !flags.contains(OFlag::O_NONBLOCK);
        let dial = |socket: &OwnedFd, to: &Destination| connect(socket.as_raw_fd(), &*to.address);
        fcntl(&socket, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        let outcome = match dial(&socket, &to) {
            Err(Errno::EINPROGRESS) if blocks => dial(&socket, &to),
            outcome => outcome,
        };
        fcntl(&socket, FcntlArg::F_SETFL(flags))?;
        let waits = blocks && matches!(outcome, Err(Errno::EALREADY | Errno::EAGAIN));
        if waits || matches!(outcome, Ok(()) | Err(Errno::EINPROGRESS)) {
            self.streams.remove(&inode);
        }
        if waits {
            return self
                .wait_elsewhere(call, move || Ok(dial(&socket, &to).map(|()| Reply::DONE)?));
        }
        Ok(outcome.map(|()| Reply::DONE)?)
    }

    /// A server with a full queue may itself be waiting for the keeper.
    fn wait_elsewhere(
        &self,
        call: &Call,
        work: impl FnOnce() -> Answer + Send + 'static,
    ) -> Answer {
        if call.unanswered() as u64 > self.spec.limits.processes {
            return Err(Errno::EAGAIN.into());
        }
        let call = call.clone();
        std::thread::Builder::new().spawn(move || call.reply(work()))?;
        Ok(Reply::Elsewhere)
    }

    fn route(&self, mut address: SocketAddr) -> nix::Result<SocketAddr> {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        let door = self.spec.doors.iter().find(|door| door.inside == port);
        if let Some(door) = door.filter(|_| ip == Ipv4Addr::LOCALHOST) {
            address.set_port(door.host);
            return Ok(address);
        }
        let is_ours = |inode: &u64| self.servers.contains_key(inode);
        let reached = || self.table.find((ip, port).into(), (ip, 0).into());
        let all_are_ours = || {
            let listeners = self.table.on_port(Protocol::Tcp, port);
            !listeners.is_empty() && listeners.iter().all(is_ours)
        };
        let allowed = !self.servers.is_empty()
            && (!self.shares_ports && reached().as_ref().is_some_and(is_ours) || all_are_ours());
        if allowed { Ok(address) } else { Err(Errno::ECONNREFUSED) }
    }

    fn own_local_server(
        &mut self,
        call: &Call,
        socket: &OwnedFd,
        address: &UnixAddr,
    ) -> io::Result<Destination> {
        let (name, to) = LocalName::meant(call, address, getsockopt(socket, sockopt::SockType)?)?;
        let has_name = |server: &Server| server.name.as_ref() == Some(&name);
        let is_open = |(&inode, server): (&u64, &Server)| {
            has_name(server) && socket_inode(&server.descriptor) == Some(inode)
        };
        // Once ours has closed, anyone may take an abstract name.
        if matches!(name, LocalName::Abstract(..)) && !self.servers.iter().any(is_open) {
            self.sweep();
        }
        if self.servers.values().any(has_name) { Ok(to) } else { Err(Errno::ECONNREFUSED.into()) }
    }

    fn own_local_receiver(&self, call: &Call, address: &UnixAddr) -> io::Result<Destination> {
        let (name, to) = LocalName::meant(call, address, SockType::Datagram)?;
        let bound =
            |socket: &Arc<Held>| LocalName::bound(call, socket, &self.spec.shares, self.started);
        let is_ours = self.datagrams.values().filter_map(bound).any(|ours| ours == name);
        if is_ours { Ok(to) } else { Err(Errno::ECONNREFUSED.into()) }
    }

    /// This sends nothing, so any port of loopback will do.
    fn set_peer(&self, call: &Call, socket: &OwnedFd, address: &SockaddrStorage) -> Answer {
        if names::is_unspecified(address) {
            connect(socket.as_raw_fd(), address)?;
            // That has freed an internet socket from its device too. A local one has none.
            let _ = tie_to_loopback(socket);
            return Ok(Reply::DONE);
        }
        let to = match address.as_unix_addr() {
            Some(local) => self.own_local_receiver(call, local)?,
            None => names::on_loopback(address)?.into(),
        };
        Ok(connect(socket.as_raw_fd(), &*to.address).map(|()| Reply::DONE)?)
    }

    /// A `sendto` with an address. The kernel may go on with any other socket, or one that is
    /// swapped in meanwhile: a stream does not use the address, and a datagram socket is shut.
    pub(super) fn send(&self, call: &Call) -> Answer {
        let held = inode_of(call).ok().and_then(|inode| self.datagrams.get(&inode));
        let Some(socket) = held else { return Ok(Reply::Proceed) };
        let (address, length) = (names::address(call, 4)?, call.arguments[2] as usize);
        if length > LARGEST_DATAGRAM {
            return Err(Errno::EMSGSIZE.into());
        }
        let (bytes, sent) = (call.whole(1, length)?, Reply::Value(length as i64));
        let Some(local) = address.as_unix_addr() else {
            let to = names::on_loopback(&address)?;
            let receivers = self.table.on_port(Protocol::Udp, to.port());
            // Any other is lost, as one to a closed port is.
            if !receivers.is_empty() && receivers.iter().all(|it| self.datagrams.contains_key(it)) {
                datagrams::send_as(socket, &bytes, to)?;
            }
            return Ok(sent);
        };
        let to = self.own_local_receiver(call, local)?;
        let sender = datagrams::new_socket(AddressFamily::Unix)?;
        let send = move |flags| {
            // All of it, since the address may name its descriptor.
            let to = &to;
            sendto(sender.as_raw_fd(), &bytes, &*to.address, flags).map(|_| sent)
        };
        let blocks = fcntl(socket, FcntlArg::F_GETFL)? & libc::O_NONBLOCK == 0
            && call.int(3) & libc::MSG_DONTWAIT == 0;
        match send(MsgFlags::MSG_DONTWAIT) {
            Err(Errno::EAGAIN) if blocks => {
                self.wait_elsewhere(call, move || Ok(send(MsgFlags::empty())?))
            }
            outcome => Ok(outcome?),
        }
    }

    fn known(&self) -> usize {
        self.streams.len() + self.datagrams.len() + self.servers.len()
    }

    fn sweep(&mut self) {
        let open = open_sockets();
        self.streams.retain(|inode, _| open.contains(inode));
        self.datagrams.retain(|inode, _| open.contains(inode));
        // A scan can miss a socket on its way between processes, so the others stay while they can.
        let has_room = self.servers.len() < SERVERS_KEPT;
        self.servers.retain(|inode, server| {
            open.contains(inode)
                || has_room && !matches!(server.name, Some(LocalName::Abstract(..)))
        });
        self.sweep_at = self.known() + SWEEP_AFTER;
    }
}

/// Only a capability could undo this, so a server on 0.0.0.0 stays off the network.
fn tie_to_loopback(socket: &OwnedFd) -> nix::Result<()> {
    setsockopt(socket, sockopt::BindToDevice, &OsString::from("lo"))
}

fn inode_of(call: &Call) -> nix::Result<u64> {
    socket_inode(&call.descriptor(call.int(0))).ok_or(Errno::ENOTSOCK)
}
