//! System calls that `nix` does not wrap.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sched::CloneFlags;
use nix::unistd::Pid;

pub(crate) const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
pub(crate) const NO_DEVICES: u64 = libc::MOUNT_ATTR_NODEV;
pub(crate) const NO_EXEC: u64 = libc::MOUNT_ATTR_NOEXEC;

/// Those that the namespace backend creates.
pub(crate) const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWNET)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS);

/// Refuses symbolic links, which an earlier command in the same folders may have planted.
pub(crate) fn open_exactly(path: &Path) -> nix::Result<OwnedFd> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
    openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
}

/// A name for the very file that `fd` holds.
pub(crate) fn path_of(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

pub(crate) fn file_type(fd: impl AsFd) -> nix::Result<libc::mode_t> {
    Ok(nix::sys::stat::fstat(fd)?.st_mode & libc::S_IFMT)
}

/// # Safety
/// `result` is the return value of a call that makes a new descriptor.
pub(crate) unsafe fn new_descriptor(result: libc::c_long) -> nix::Result<OwnedFd> {
    // SAFETY: the caller vouches that the descriptor is new, so it has no other owner.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// The first descriptor of a message that is waiting. The kernel closes any others, where `nix`
/// would either take them all or lose track of this one.
pub(crate) fn receive_descriptor(socket: &OwnedFd) -> Option<OwnedFd> {
    #[repr(C)]
    struct Rights(libc::cmsghdr, libc::c_int);
    // SAFETY: both hold only numbers and pointers, for which zero is valid.
    let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { std::mem::zeroed() };
    message.msg_control = (&raw mut rights).cast();
    message.msg_controllen = (size_of_val(&rights.0) + size_of_val(&rights.1)) as _;
    let flags = libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
    // SAFETY: `message` and `rights` outlive the call, which writes no more than they hold.
    unsafe { libc::recvmsg(socket.as_raw_fd(), &raw mut message, flags) };
    let has_one = (rights.0.cmsg_level, rights.0.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    // SAFETY: the kernel writes that header only once it has installed a new descriptor.
    has_one.then(|| unsafe { OwnedFd::from_raw_fd(rights.1) })
}

/// A detached copy of the mounts at and below `source`, with `attributes` added to each.
pub(crate) fn copy_mounts(source: &OwnedFd, attributes: u64) -> nix::Result<OwnedFd> {
    let whole = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as u32;
    let flags = whole | libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC;
    // SAFETY: the path is a terminated string, and `open_tree` returns a new descriptor.
    let tree = unsafe {
        new_descriptor(libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), c"".as_ptr(), flags))
    }?;
    let attr_set = attributes | libc::MOUNT_ATTR_NOSUID;
    let attr = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, size) = (tree.as_raw_fd(), size_of_val(&attr));
    // SAFETY: `attr` outlives the call, which reads `size` bytes of it.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), whole, &raw const attr, size)
    })?;
    Ok(tree)
}

pub(crate) fn attach_mounts(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    let at = CString::new(at.as_os_str().as_bytes())?;
    let (fd, flags) = (tree.as_raw_fd(), libc::MOVE_MOUNT_F_EMPTY_PATH);
    // SAFETY: both paths are terminated strings that outlive the call.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_move_mount, fd, c"".as_ptr(), libc::AT_FDCWD, at.as_ptr(), flags)
    })?;
    Ok(())
}

/// Runs `child` in a new process, in new `namespaces`, and exits that process with its result.
///
/// # Safety
/// The calling process has one thread, so the child inherits no lock that is held.
pub(crate) unsafe fn spawn(
    namespaces: CloneFlags,
    child: impl FnOnce() -> i32,
) -> nix::Result<Pid> {
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: with no stack and no shared memory, `clone` is `fork`; the caller vouches for that.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0, 0, 0) })?;
    if pid == 0 {
        let status = child();
        // SAFETY: `_exit` runs none of the exit handlers, which belong to the parent.
        unsafe { libc::_exit(status) }
    }
    Ok(Pid::from_raw(pid as i32))
}

/// Reaps one child and gives its status as a shell would. `None` if none has ended yet.
pub(crate) fn reap(flags: libc::c_int) -> nix::Result<Option<(Pid, i32)>> {
    let mut raw = 0;
    // SAFETY: `raw` outlives the call. `nix` would lose a child that a real-time signal ended.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &raw mut raw, flags | libc::__WALL) })?;
    let status =
        if libc::WIFEXITED(raw) { libc::WEXITSTATUS(raw) } else { 128 + libc::WTERMSIG(raw) };
    Ok((pid != 0).then_some((Pid::from_raw(pid), status)))
}

/// Closes whatever the supervisor's own parent left open above standard error.
///
/// # Safety
/// Nothing in this process owns such a descriptor.
pub(crate) unsafe fn close_inherited() -> nix::Result<()> {
    // SAFETY: the caller vouches that no owner is left with a dangling descriptor.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

/// For a process that may outlast the supervisor, whose caller would wait for the stream to end.
pub(crate) fn close_error_stream() {
    let _ = std::fs::File::open("/dev/null").map(nix::unistd::dup2_stderr);
}

pub(crate) fn raise_loopback(socket: &OwnedFd) -> nix::Result<()> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    (ifr_name[0], ifr_name[1]) = (b'l' as libc::c_char, b'o' as libc::c_char);
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
        .map(drop)
}

pub(crate) fn landlock_abi() -> Option<u32> {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no memory and makes no descriptor.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    u32::try_from(abi).ok()
}
