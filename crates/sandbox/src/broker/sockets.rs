//! Sockets on the host's network: they reach the doors and the sandbox's own servers, and no more.
//!
//! The keeper makes each socket and holds a copy until it connects or listens, because Docker's
//! default profile forbids `pidfd_getfd`, the only way to borrow one later.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{SockaddrLike, SockaddrStorage, UnixAddr, sockopt};
use nix::sys::socket::{connect, getsockname, getsockopt, setsockopt};
use nix::unistd::getpid;

use super::{Answer, Call, Reply};
use crate::processes::{open_sockets, socket_inode};
use crate::{Spec, is_writable, sys, tcp_table};

/// When this many sockets are held, those that the sandbox has closed are let go.
const SWEEP_AT: usize = 256;
const SERVERS_KEPT: usize = 4096;
/// File times come from a clock that lags by up to this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub(super) struct Sockets<'a> {
    spec: &'a Spec,
    started: SystemTime,
    /// Neither connected nor listening yet, by inode.
    held: HashMap<u64, OwnedFd>,
    /// Each socket that listens, by inode, with its name if it is a local one.
    servers: HashMap<u64, Option<LocalName>>,
}

#[derive(PartialEq)]
enum LocalName {
    Abstract(Vec<u8>, nix::sys::socket::SockType),
    File { device: u64, inode: u64, born: SystemTime },
}

impl LocalName {
    fn of_file(metadata: &Metadata) -> io::Result<Self> {
        let born = metadata.created().or_else(|_| metadata.modified())?;
        Ok(Self::File { device: metadata.dev(), inode: metadata.ino(), born })
    }
}

impl<'a> Sockets<'a> {
    pub(super) fn new(spec: &'a Spec, started: SystemTime) -> Self {
        Self { spec, started, held: HashMap::new(), servers: HashMap::new() }
    }

    pub(super) fn create(&mut self, call: &Call) -> Answer {
        let (family, kind, protocol) = (call.int(0), call.int(1), call.int(2));
        if family != libc::AF_UNIX && ![0, libc::IPPROTO_TCP].contains(&protocol) {
            return Err(Errno::EPROTONOSUPPORT.into());
        }
        if self.held.len() >= SWEEP_AT || self.servers.len() >= SERVERS_KEPT {
            self.sweep();
        }
        // SAFETY: `socket` takes plain numbers and returns a new descriptor.
        let socket = unsafe { sys::new_descriptor(libc::socket(family, kind, protocol).into()) }?;
        if family != libc::AF_UNIX {
            // Only a capability could undo this, so a server on 0.0.0.0 stays off the network.
            setsockopt(&socket, sockopt::BindToDevice, &OsString::from("lo"))?;
        }
        let inode = nix::sys::stat::fstat(&socket)?.st_ino;
        let reply = call.reply_with(&socket, kind & libc::SOCK_CLOEXEC != 0)?;
        self.held.insert(inode, socket);
        Ok(reply)
    }

    /// Any address may be bound: Landlock judges a path, and a port is on loopback.
    pub(super) fn bind(&mut self, _call: &Call) -> Answer {
        // Our copy of a socket that was bound and then closed would still hold its port.
        if self.held.len() > 1 {
            self.sweep();
        }
        Ok(Reply::Proceed)
    }

    pub(super) fn listen(&mut self, call: &Call) -> Answer {
        if let Some((inode, socket)) = self.held.remove_entry(&inode_of(call)?) {
            self.servers.insert(inode, self.local_name(call, &socket));
        }
        Ok(Reply::Proceed)
    }

    /// The file is found again by name, so it counts only if the sandbox could have made it.
    fn local_name(&self, call: &Call, socket: &OwnedFd) -> Option<LocalName> {
        let address: UnixAddr = getsockname(socket.as_raw_fd()).ok()?;
        if let Some(name) = address.as_abstract() {
            return Some(LocalName::Abstract(
                name.into(),
                getsockopt(socket, sockopt::SockType).ok()?,
            ));
        }
        let file = call.open(libc::AT_FDCWD, address.path()?, false).ok()?;
        let handle = sys::path_of(&file);
        let metadata = handle.metadata().ok().filter(|file| file.file_type().is_socket())?;
        let name = LocalName::of_file(&metadata).ok()?;
        let is_new =
            matches!(name, LocalName::File { born, .. } if born + CLOCK_TICK >= self.started);
        (is_new && is_writable(&self.spec.shares, &handle.read_link().ok()?)).then_some(name)
    }

    pub(super) fn connect(&mut self, call: &Call) -> Answer {
        let inode = inode_of(call)?;
        let socket = self.held.get(&inode).ok_or(Errno::EISCONN)?.try_clone()?;
        let bytes =
            call.bytes(1, (call.int(2) as usize).min(size_of::<libc::sockaddr_storage>()))?;
        // SAFETY: the pointer is valid for the length given, and `from_raw` copies byte by byte.
        let address =
            unsafe { SockaddrStorage::from_raw(bytes.as_ptr().cast(), Some(bytes.len() as u32)) };
        let address = address.ok_or(Errno::EINVAL)?;
        let (destination, file): (Box<dyn SockaddrLike + Send>, _) = match address.as_unix_addr() {
            Some(local) => {
                let (address, file) = self.own_local_server(call, &socket, local)?;
                (Box::new(address), file)
            }
            None => (Box::new(SockaddrStorage::from(self.route(&address)?)), None),
        };
        let blocks = fcntl(&socket, FcntlArg::F_GETFL)? & libc::O_NONBLOCK == 0;
        let dial = move || {
            // The destination may name this descriptor.
            let _file = file;
            connect(socket.as_raw_fd(), &*destination).map(|()| Reply::Done)
        };
        if blocks && call.unanswered() as u64 > self.spec.limits.processes {
            return Err(Errno::EAGAIN.into());
        }
        if blocks {
            // A server with a full queue may itself be waiting for the keeper.
            self.held.remove(&inode);
            let call = call.clone();
            std::thread::Builder::new().spawn(move || call.reply(dial().map_err(Into::into)))?;
            return Ok(Reply::Elsewhere);
        }
        let outcome = dial();
        if matches!(outcome, Ok(_) | Err(Errno::EINPROGRESS)) {
            self.held.remove(&inode);
        }
        Ok(outcome?)
    }

    /// The errors are those that a network namespace would give.
    fn route(&self, address: &SockaddrStorage) -> nix::Result<SocketAddr> {
        let v4 = address.as_sockaddr_in().map(|&address| SocketAddr::from(address));
        let v6 = address.as_sockaddr_in6().map(|&address| SocketAddr::from(address));
        let mut address = v4.or(v6).ok_or(Errno::EAFNOSUPPORT)?;
        let ip = address.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::ENETUNREACH);
        }
        let door = self.spec.doors.iter().find(|door| door.inside == address.port());
        if let Some(door) = door.filter(|_| ip == IpAddr::V4(Ipv4Addr::LOCALHOST)) {
            address.set_port(door.host);
            return Ok(address);
        }
        if self.servers.is_empty() {
            return Err(Errno::ECONNREFUSED);
        }
        let listeners = tcp_table::rows(getpid()).filter(|row| row.listening);
        let on_port = listeners.filter(|row| row.local.port() == address.port());
        let ours: HashSet<bool> =
            on_port.map(|row| self.servers.contains_key(&row.inode)).collect();
        if ours == HashSet::from([true]) { Ok(address) } else { Err(Errno::ECONNREFUSED) }
    }

    /// A path is resolved once, and the address given back names the file that was checked.
    fn own_local_server(
        &mut self,
        call: &Call,
        socket: &OwnedFd,
        address: &UnixAddr,
    ) -> io::Result<(UnixAddr, Option<OwnedFd>)> {
        let (name, destination, file) = match (address.as_abstract(), address.path()) {
            (Some(name), _) => {
                // Once ours has closed, anyone may take its name.
                self.sweep();
                let kind = getsockopt(socket, sockopt::SockType)?;
                (LocalName::Abstract(name.into(), kind), *address, None)
            }
            (_, Some(path)) => {
                let file = call.open(libc::AT_FDCWD, path, true)?;
                let handle = sys::path_of(&file);
                (LocalName::of_file(&handle.metadata()?)?, UnixAddr::new(&handle)?, Some(file))
            }
            _ => return Err(Errno::EINVAL.into()),
        };
        match self.servers.values().flatten().any(|server| *server == name) {
            true => Ok((destination, file)),
            false => Err(Errno::ECONNREFUSED.into()),
        }
    }

    fn sweep(&mut self) {
        let open = open_sockets();
        self.held.retain(|inode, _| open.contains(inode));
        let is_abstract = |name: &Option<_>| matches!(name, Some(LocalName::Abstract(..)));
        // A scan can miss a socket on its way between processes, so the others stay while they can.
        let has_room = self.servers.len() < SERVERS_KEPT;
        self.servers.retain(|inode, name| open.contains(inode) || has_room && !is_abstract(name));
    }
}

fn inode_of(call: &Call) -> nix::Result<u64> {
    socket_inode(&call.descriptor(call.int(0))).ok_or(Errno::ENOTSOCK)
}
