//! Turns rules into one seccomp program. `seccompiler` has no user-notification action and allows
//! one action for each filter, and every further filter adds to the time that a start takes.

use std::os::fd::OwnedFd;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use libc::{c_long, sock_filter};
use nix::errno::Errno;

use crate::sys;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;
/// Later calls have not been reviewed, so they appear not to exist. That covers x32 too.
const LAST_REVIEWED: u32 = 466;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Allow,
    Fail(i32),
    /// Reports success and does nothing.
    Ignore,
    /// The keeper answers.
    Broker,
}

/// A test of the low 32 bits of an argument.
#[derive(Clone, Copy)]
pub(super) struct Test {
    argument: u32,
    mask: u32,
    value: u32,
}

pub(super) const fn masked(argument: u32, mask: i32, value: i32) -> Test {
    Test { argument, mask: mask as u32, value: value as u32 }
}

pub(super) const fn is(argument: u32, value: i32) -> Test {
    masked(argument, -1, value)
}

pub(super) const fn has(argument: u32, bits: i32) -> Test {
    masked(argument, bits, bits)
}

/// The first rule that matches decides. A call that matches none is allowed.
pub(super) struct Program(Vec<sock_filter>);

impl Program {
    pub(super) fn new() -> Self {
        let absent = finish(Action::Fail(libc::ENOSYS));
        let (architecture, number) = (load(4), load(0));
        let (native, unknown) =
            (jump(BPF_JEQ, AUDIT_ARCH, 1, 0), jump(BPF_JGT, LAST_REVIEWED, 0, 1));
        Self(vec![architecture, native, absent, number, unknown, absent])
    }

    pub(super) fn rule(&mut self, calls: &[c_long], tests: &[Test], action: Action) {
        let mut body = Vec::new();
        for (index, test) in tests.iter().enumerate() {
            let to_next_rule = (tests.len() - index) * 3 - 2;
            body.push(load(16 + 8 * test.argument));
            body.push(statement(BPF_ALU | BPF_AND, test.mask));
            body.push(jump(BPF_JEQ, test.value, 0, to_next_rule));
        }
        body.push(finish(action));
        if !tests.is_empty() {
            body.push(load(0));
        }
        for (index, &call) in calls.iter().enumerate() {
            let to_body = calls.len() - index - 1;
            let otherwise = if to_body == 0 { body.len() } else { 0 };
            self.0.push(jump(BPF_JEQ, call as u32, to_body, otherwise));
        }
        self.0.extend(body);
    }

    /// Gives the descriptor on which brokered calls arrive, if one is asked for.
    pub(super) fn install(mut self, brokered: bool) -> nix::Result<Option<OwnedFd>> {
        self.0.push(finish(Action::Allow));
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_mut_ptr() };
        // SAFETY: `program` and the instructions that it points to outlive each call.
        let set = |flags: libc::c_ulong| unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        };
        if !brokered {
            return Errno::result(set(0)).map(|_| None);
        }
        // From Linux 5.19, a signal cannot interrupt a call that the keeper has begun to perform.
        let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let result = Errno::result(set(listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV));
        // SAFETY: with NEW_LISTENER the call returns a new descriptor.
        unsafe { sys::new_descriptor(result.unwrap_or_else(|_| set(listen))) }.map(Some)
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(comparison: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter { jt: if_true as u8, jf: if_false as u8, ..statement(BPF_JMP | comparison, value) }
}

fn finish(action: Action) -> sock_filter {
    let verdict = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
        Action::Ignore => libc::SECCOMP_RET_ERRNO,
        Action::Broker => libc::SECCOMP_RET_USER_NOTIF,
    };
    statement(BPF_RET, verdict)
}
