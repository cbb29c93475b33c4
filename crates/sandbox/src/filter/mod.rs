//! Which system calls are refused, and which the keeper answers.

mod bpf;

use std::os::fd::OwnedFd;

use libc::*;

use self::bpf::Action::{Allow, Broker, Fail, Ignore};
use self::bpf::{Program, has, is, masked};
use crate::error::{Result, Step};
use crate::{Backend, Spec, broker, marks};

const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const UDP_ENCAP: c_int = 100;
const SOCKET_TYPE: i32 = 0xf;

/// Kernel surface that no build or test needs.
#[rustfmt::skip]
const NEEDLESS: &[c_long] = &[
    // Namespaces and mounts.
    SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount,
    SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_open_by_handle_at,
    // Other processes' memory and descriptors.
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_process_madvise, SYS_pidfd_getfd,
    SYS_kcmp, SYS_migrate_pages, SYS_move_pages,
    // The user's keyrings, which no namespace separates.
    SYS_keyctl, SYS_add_key, SYS_request_key,
    // Frequent sources of kernel faults.
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_fanotify_init,
    // The machine itself.
    SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_kexec_file_load,
    SYS_reboot, SYS_swapon, SYS_swapoff, SYS_syslog, SYS_acct, SYS_quotactl, SYS_quotactl_fd,
];

pub(crate) fn is_brokered(spec: &Spec) -> bool {
    spec.backend == Backend::Landlock || spec.programs.is_some()
}

pub(crate) fn install(spec: &Spec, landlock_abi: Option<u32>) -> Result<Option<OwnedFd>> {
    let mut program = Program::new();
    everywhere(&mut program);
    no_set_user_id(&mut program);
    if spec.programs.is_some() {
        // A memfd is a file that neither Landlock nor a mount can make unexecutable.
        program.rule(&[SYS_memfd_create], &[], Fail(ENOSYS));
        program.rule(&[SYS_mmap], &[has(2, PROT_EXEC), masked(3, MAP_ANONYMOUS, 0)], Broker);
        program.rule(broker::programs::START_UP, &[], Broker);
    }
    if is_brokered(spec) {
        // The keeper could not look into such a process. It dumps no core in any case.
        program.rule(&[SYS_prctl], &[is(0, PR_SET_DUMPABLE), is(1, 0)], Ignore);
    }
    match spec.backend {
        Backend::Namespaces => {
            for family in [AF_UNIX, AF_INET, AF_INET6] {
                program.rule(&[SYS_socket, SYS_socketpair], &[is(0, family)], Allow);
            }
        }
        Backend::Landlock => {
            on_the_hosts_network(&mut program);
            on_the_hosts_files(&mut program);
            among_the_hosts_processes(&mut program, landlock_abi.unwrap_or(0));
        }
    }
    // Programs list the network's interfaces this way.
    program.rule(&[SYS_socket], &[is(0, AF_NETLINK), is(2, NETLINK_ROUTE)], Allow);
    program.rule(&[SYS_socket, SYS_socketpair], &[], Fail(EAFNOSUPPORT));
    // Last, since a call whose arguments are tested passes each earlier rule every time.
    program.rule(NEEDLESS, &[], Fail(EPERM));
    program.install(is_brokered(spec)).step(match is_brokered(spec) {
        true => "install a seccomp filter with user notification",
        false => "install a seccomp filter",
    })
}

fn everywhere(program: &mut Program) {
    // Libraries fall back when these are absent. A filter cannot read the flags of `clone3`.
    let unseen = [SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_clone3];
    program.rule(&unseen, &[], Fail(ENOSYS));
    let namespaces = crate::sys::NAMESPACES.bits() | CLONE_NEWCGROUP | CLONE_NEWTIME;
    program.rule(&[SYS_clone, SYS_unshare], &[masked(0, namespaces, 0)], Allow);
    program.rule(&[SYS_clone, SYS_unshare], &[], Fail(EPERM));
    for typing in [TIOCSTI, TIOCLINUX] {
        program.rule(&[SYS_ioctl], &[is(1, typing as i32)], Fail(EPERM));
    }
}

/// Such a file, left in a shared folder, would give the user's rights to whoever runs it outside.
fn no_set_user_id(program: &mut Program) {
    let mode_at = |argument| has(argument, S_ISUID as i32);
    let refuse = Fail(EPERM);
    program.rule(&[SYS_fchmod], &[mode_at(1)], refuse);
    program.rule(&[SYS_fchmodat, broker::files::SYS_FCHMODAT2, SYS_mknodat], &[mode_at(2)], refuse);
    #[cfg(target_arch = "x86_64")]
    program.rule(&[SYS_chmod, SYS_creat, SYS_mknod], &[mode_at(1)], refuse);
    for creating in [O_CREAT, O_TMPFILE] {
        program.rule(&[SYS_openat], &[has(2, creating), mode_at(3)], refuse);
        #[cfg(target_arch = "x86_64")]
        program.rule(&[SYS_open], &[has(1, creating), mode_at(2)], refuse);
    }
    // Its flags and mode are in memory. Its users fall back to `openat`.
    program.rule(&[SYS_openat2], &[], Fail(ENOSYS));
}

/// The keeper makes each connection, and sends each datagram.
fn on_the_hosts_network(program: &mut Program) {
    for kind in [SOCK_STREAM, SOCK_SEQPACKET] {
        program.rule(&[SYS_socketpair], &[is(0, AF_UNIX), masked(1, SOCKET_TYPE, kind)], Allow);
        // Such a socket reaches nothing until it connects.
        let own = [is(0, AF_UNIX), masked(1, SOCKET_TYPE, kind), is(2, marks::OWN_SOCKET)];
        program.rule(&[SYS_socket], &own, Allow);
    }
    program.rule(&[SYS_socket], &[is(0, AF_UNIX), masked(1, SOCKET_TYPE, SOCK_SEQPACKET)], Broker);
    for family in [AF_UNIX, AF_INET, AF_INET6] {
        for kind in [SOCK_STREAM, SOCK_DGRAM] {
            program.rule(&[SYS_socket], &[is(0, family), masked(1, SOCKET_TYPE, kind)], Broker);
        }
    }
    // The keeper refuses no `bind`, and only lets go of the name first.
    program.rule(&[SYS_bind], &[is(2, marks::PATH_LENGTH)], Allow);
    program.rule(&[SYS_connect, SYS_bind, SYS_listen], &[], Broker);
    program.rule(&[SYS_setsockopt], &[is(1, SOL_SOCKET), is(2, SO_REUSEPORT)], Broker);
    // TCP Fast Open connects without `connect`.
    program.rule(&[SYS_sendto, SYS_sendmmsg], &[has(3, MSG_FASTOPEN)], Fail(EOPNOTSUPP));
    program.rule(&[SYS_sendmsg], &[has(2, MSG_FASTOPEN)], Fail(EOPNOTSUPP));
    program.rule(&[SYS_sendto], &[is(5, 0)], Allow);
    program.rule(&[SYS_sendto], &[], Broker);
    for &(level, option, error) in REFUSED_OPTIONS {
        program.rule(&[SYS_setsockopt], &[is(1, level), is(2, option)], Fail(error));
    }
}

#[rustfmt::skip]
const REFUSED_OPTIONS: &[(c_int, c_int, c_int)] = &[
    // Source routes would send a loopback connection elsewhere.
    (SOL_IP, IP_OPTIONS, EPERM), (SOL_IPV6, IPV6_RTHDR, EPERM), (SOL_IPV6, IPV6_2292PKTOPTIONS, EPERM),
    // A datagram socket has no device for a moment while the keeper disconnects it.
    (SOL_SOCKET, SO_BINDTODEVICE, EPERM), (SOL_SOCKET, SO_BINDTOIFINDEX, EPERM),
    // This puts a connection off until long after its check.
    (SOL_TCP, TCP_FASTOPEN_CONNECT, EOPNOTSUPP),
    // The host would tell its network of each group that is joined.
    (SOL_IP, IP_ADD_MEMBERSHIP, ENODEV), (SOL_IP, IP_ADD_SOURCE_MEMBERSHIP, ENODEV),
    (SOL_IP, MCAST_JOIN_GROUP, ENODEV), (SOL_IP, MCAST_JOIN_SOURCE_GROUP, ENODEV),
    (SOL_IPV6, IPV6_ADD_MEMBERSHIP, ENODEV), (SOL_IPV6, IPV6_JOIN_ANYCAST, ENODEV),
    (SOL_IPV6, MCAST_JOIN_GROUP, ENODEV), (SOL_IPV6, MCAST_JOIN_SOURCE_GROUP, ENODEV),
    // This hands what arrives to the host's tunnels.
    (SOL_UDP, UDP_ENCAP, ENOPROTOOPT),
];

/// The changes to a file that Landlock does not see.
fn on_the_hosts_files(program: &mut Program) {
    const FS_IOC_FSSETXATTR: i32 = 0x401c_5820;
    const FS_IOC_ENABLE_VERITY: i32 = 0x4080_6685;
    program.rule(broker::files::CALLS, &[], Broker);
    #[cfg(target_arch = "x86_64")]
    program.rule(&[SYS_utime, SYS_utimes, SYS_futimesat], &[], Fail(ENOSYS));
    program.rule(&[SYS_SETXATTRAT, SYS_REMOVEXATTRAT], &[], Fail(ENOSYS));
    for flags in [FS_IOC_SETFLAGS as i32, FS_IOC_FSSETXATTR, FS_IOC_ENABLE_VERITY] {
        program.rule(&[SYS_ioctl], &[is(1, flags)], Fail(EOPNOTSUPP));
    }
    // Opening with O_TRUNC empties a file even without write access.
    for mode in [O_RDONLY, O_ACCMODE] {
        let emptying = |at| [masked(at, O_ACCMODE | O_TRUNC, mode | O_TRUNC)];
        program.rule(&[SYS_openat], &emptying(2), Fail(EACCES));
        #[cfg(target_arch = "x86_64")]
        program.rule(&[SYS_open], &emptying(1), Fail(EACCES));
    }
    // The two ways to the other end of a terminal. Few other files are opened with these flags.
    let as_terminal = masked(2, O_ACCMODE | O_CREAT | O_DIRECTORY, O_RDWR);
    program.rule(&[SYS_openat], &[as_terminal], Broker);
    program.rule(&[SYS_ioctl], &[is(1, TIOCGPTPEER as i32)], Broker);
}

fn among_the_hosts_processes(program: &mut Program, abi: u32) {
    const F_SETOWN_EX: i32 = 15;
    const FIOSETOWN: i32 = 0x8901;
    const SIOCSPGRP: i32 = 0x8902;
    program.rule(broker::ipc::CALLS, &[], Broker);
    program.rule(&[SYS_mq_open, SYS_mq_unlink], &[], Fail(ENOSYS));
    program.rule(broker::signals::TUNING, &[is(0, 0)], Allow);
    program.rule(broker::signals::TUNING, &[], Broker);
    program.rule(&[SYS_setpriority, SYS_ioprio_set], &[], Broker);
    if abi < 6 {
        program.rule(broker::signals::SENDING, &[], Broker);
        program.rule(&[SYS_pidfd_send_signal], &[], Fail(ENOSYS));
        // A file's owner gets SIGIO.
        program.rule(&[SYS_fcntl], &[is(1, F_SETOWN)], Broker);
        program.rule(&[SYS_fcntl], &[is(1, F_SETOWN_EX)], Fail(EPERM));
        for request in [FIOSETOWN, SIOCSPGRP] {
            program.rule(&[SYS_ioctl], &[is(1, request)], Fail(EPERM));
        }
    }
}
