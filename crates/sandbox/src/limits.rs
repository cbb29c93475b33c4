//! Notices when a sandbox has too many processes or uses too much memory.
//!
//! Resource limits cannot do this alone: the process limit does not bind root and fails a fork
//! without ending the run, and the memory limits count address space, of which many runtimes
//! reserve terabytes. Counting is costly, so it happens when the machine's own totals have grown
//! by as much as the sandbox had left, and otherwise once a second.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::Signal;
use nix::sys::sysinfo::sysinfo;
use nix::unistd::{Pid, getpid};

use crate::cgroup::Cgroup;
use crate::processes::{descendants, field, signal_group_of};
use crate::{Limit, Limits};

pub(crate) const TICK_MILLIS: u16 = 20;
const TICK: Duration = Duration::from_millis(TICK_MILLIS as u64);
const RECOUNT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
struct Load {
    tasks: u64,
    memory: u64,
}

impl Load {
    fn of_machine() -> io::Result<Self> {
        let info = sysinfo()?;
        Ok(Self {
            tasks: info.process_count().into(),
            memory: info.ram_total() - info.ram_unused(),
        })
    }
}

pub(crate) struct Watchdog {
    limits: Limits,
    started: SystemTime,
    looked: Instant,
    counted: Instant,
    /// Both as of `counted`.
    machine: Load,
    sandbox: Load,
}

impl Watchdog {
    pub(crate) fn new(limits: Limits) -> io::Result<Self> {
        let (now, machine, sandbox) = (Instant::now(), Load::of_machine()?, Load::default());
        Ok(Self { limits, started: SystemTime::now(), looked: now, counted: now, machine, sandbox })
    }

    pub(crate) fn started(&self) -> SystemTime {
        self.started
    }

    /// The backstop for RLIMIT_NPROC, which may count the user's processes outside as well.
    pub(crate) fn ceiling(&self) -> u64 {
        self.limits.processes.saturating_mul(2).saturating_add(self.machine.tasks)
    }

    pub(crate) fn exceeded(&mut self, cgroup: Option<&Cgroup>) -> io::Result<Option<Limit>> {
        if self.looked.elapsed() < TICK {
            return Ok(None);
        }
        self.looked = Instant::now();
        if let Some(limit) = cgroup.and_then(Cgroup::exceeded) {
            return Ok(Some(limit));
        }
        let machine = Load::of_machine()?;
        let tasks = self.sandbox.tasks + machine.tasks.saturating_sub(self.machine.tasks);
        let memory = self.sandbox.memory + machine.memory.saturating_sub(self.machine.memory);
        let crowded = tasks > self.limits.processes;
        if !crowded && memory <= self.limits.memory_bytes && self.counted.elapsed() < RECOUNT {
            return Ok(None);
        }
        (self.machine, self.counted) = (machine, self.looked);
        // Thousands of busy processes would starve the count, and go on forking meanwhile.
        let paused: Vec<Pid> = match crowded && tasks > 1000 {
            true => descendants(getpid()).take(8).map(|process| process.pid).collect(),
            false => Vec::new(),
        };
        paused.iter().for_each(|&pid| signal_group_of(pid, Signal::SIGSTOP));
        let limit = self.count();
        if limit.is_none() {
            paused.iter().for_each(|&pid| signal_group_of(pid, Signal::SIGCONT));
        }
        Ok(limit)
    }

    fn count(&mut self) -> Option<Limit> {
        let mut pids = Vec::new();
        self.sandbox.tasks = 0;
        for process in descendants(getpid()) {
            self.sandbox.tasks += process.threads;
            if self.sandbox.tasks > self.limits.processes {
                return Some(Limit::Processes);
            }
            pids.push(process.pid);
        }
        let resident = |pid| field(pid, "status", "VmRSS:");
        self.sandbox.memory = pids.iter().filter_map(|&pid| resident(pid)).sum::<u64>() << 10;
        if self.sandbox.memory > self.limits.memory_bytes {
            // Slower, but counts a shared page once.
            let share = |&pid| field(pid, "smaps_rollup", "Pss:").or_else(|| resident(pid));
            self.sandbox.memory = pids.iter().filter_map(share).sum::<u64>() << 10;
        }
        (self.sandbox.memory > self.limits.memory_bytes).then_some(Limit::Memory)
    }
}
