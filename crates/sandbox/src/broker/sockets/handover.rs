//! Local stream sockets that the command made itself, and hands over to connect or to listen.
//!
//! Making one, and binding it to a path, then need not wait for the keeper.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr};
use nix::sys::socket::{getpeername, getsockname, getsockopt, socketpair, sockopt};

use super::held::{Held, without_lingering};
use crate::sys;

/// More than the queue holds, so that only a flood is left waiting.
const TAKEN_AT_ONCE: usize = 512;

pub(super) struct Handover {
    ours: Held,
    /// Each caller gets a copy.
    pub(super) theirs: OwnedFd,
}

impl Handover {
    pub(super) fn new() -> nix::Result<Self> {
        let (ours, theirs) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        Ok(Self { ours: Held::new(ours)?, theirs })
    }

    /// What has arrived and is just like a socket that the keeper makes. The rest is closed.
    pub(super) fn take(&self) -> Vec<Held> {
        let has_more = |_: &usize| {
            let mut ours = [PollFd::new(self.ours.as_fd(), PollFlags::POLLIN)];
            poll(&mut ours, PollTimeout::ZERO) == Ok(1)
        };
        let receive =
            |_| Held::new(without_lingering(|| sys::receive_descriptor(&self.ours))?).ok();
        (0..TAKEN_AT_ONCE).take_while(has_more).filter_map(receive).filter(is_unused).collect()
    }
}

/// One that listens or is connected may have the name of a server of the host's.
fn is_unused(socket: &Held) -> bool {
    let kind = getsockopt(socket, sockopt::SockType);
    matches!(kind, Ok(SockType::Stream | SockType::SeqPacket))
        && getsockname::<UnixAddr>(socket.as_raw_fd()).is_ok()
        && getsockopt(socket, sockopt::AcceptConn) == Ok(false)
        && getpeername::<UnixAddr>(socket.as_raw_fd()).err() == Some(Errno::ENOTCONN)
}
