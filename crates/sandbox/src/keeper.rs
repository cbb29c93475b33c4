//! The process that starts a sandbox, watches it and ends it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getegid, geteuid, pipe2, setsid};

use crate::broker::Broker;
use crate::cgroup::Cgroup;
use crate::command::Launch;
use crate::error::{Error, Result, Step};
use crate::limits::{TICK_MILLIS, Watchdog};
use crate::{Backend, Enforcement, Exit, Limit, Spec};
use crate::{channel, command, filter, mounts, namespaces, processes, socket_table, sys};

pub(crate) const PROCESS_NAME: &str = "harness-sandbox-keeper";
const KILLED: i32 = 128 + libc::SIGKILL;

/// Acts as a keeper or a resident if this process was started as one. Call it first in `main`, before any
/// thread starts or any file is opened.
pub fn enter_if_requested() -> Option<ExitCode> {
    // A failure here is a failure to reach the supervisor, so there is nobody to tell.
    let status =
        |outcome: io::Result<()>| outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    let mut arguments = std::env::args_os();
    if arguments.next()? == PROCESS_NAME {
        return Some(status(serve()));
    }
    (arguments.next()? == crate::RESIDENT).then(|| status(crate::resident::serve()))
}

pub(crate) fn serve() -> io::Result<()> {
    // SAFETY: this is the start of `main`, and nothing has been opened.
    unsafe { sys::close_inherited() }?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut spec, stdio): (Spec, _) = channel::receive(&control)?;
    if spec.backend == Backend::Namespaces {
        spec.hidden = mounts::to_cover(&spec);
    }
    let cgroup = Cgroup::create(spec.limits);
    let outcome = keep(&spec, stdio, cgroup.as_ref(), &control);
    sys::close_error_stream();
    if !matches!(outcome, Ok(Ended { is_empty: true, .. })) || cgroup.is_some() {
        processes::end_descendants();
    }
    drop(cgroup);
    let told = channel::send(&control, &outcome.map(|ended| ended.exit), &[]);
    processes::end_descendants();
    told
}

struct Ended {
    exit: Exit,
    /// No process is left but our own first one, which is ending.
    is_empty: bool,
}

fn keep(
    spec: &Spec,
    stdio: Vec<OwnedFd>,
    cgroup: Option<&Cgroup>,
    control: &UnixStream,
) -> Result<Ended> {
    // Whatever kills the supervisor or its process group must leave the keeper to clean up.
    setsid().step("leave the supervisor's session")?;
    SigSet::all().thread_block().step("block signals")?;
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    processes::check_visible().step("list child processes in /proc")?;
    let deaths = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)
        .step("watch for ended processes")?;
    let watchdog = Watchdog::new(spec.limits).step("read the machine's load")?;

    let (reports, report) = UnixStream::pair().step("make a socket pair")?;
    let landlock_abi = sys::landlock_abi();
    let launch = Launch {
        spec,
        stdio,
        control,
        report,
        landlock_abi,
        task_ceiling: watchdog.ceiling(),
        in_cgroup: false,
    };
    let (emptied, tell) = pipe2(OFlag::O_CLOEXEC).step("make a pipe")?;
    let (emptied, tell) = (File::from(emptied), File::from(tell));
    // The keeper holds both ends, so that the pipe never wakes it for having closed.
    let child = start(launch, cgroup, &tell)?;
    // The keeper acts for the command, so it may hold no more privilege than the command does.
    command::drop_capabilities()?;
    // It holds a copy of many of the command's sockets, and the command may raise its own limit.
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .step("raise the limit on descriptors")?;
    let (in_cgroup, mut descriptors) = await_exec(&reports)?;
    let notifications = filter::is_brokered(spec).then(|| descriptors.pop()).flatten();
    let broker = notifications.map(|fd| Broker::new(spec, fd, watchdog.started()));
    if spec.backend == Backend::Landlock {
        descriptors.extend(socket_table::diagnostic_socket());
    }
    let enforcement = Enforcement {
        backend: spec.backend,
        landlock_abi,
        program_allowlist: spec.programs.is_some(),
        cgroup: in_cgroup,
    };
    channel::send(control, &Ok::<_, Error>(enforcement), &descriptors).step("report the start")?;
    drop(descriptors);
    Watch { child, control, deaths, emptied, broker, watchdog, cgroup }
        .until_exit()
        .step("watch the sandbox")
}

fn start(mut launch: Launch, cgroup: Option<&Cgroup>, emptied: &File) -> Result<Pid> {
    let backend = launch.spec.backend;
    let owner = (geteuid(), getegid());
    let flags = match backend {
        Backend::Namespaces => sys::NAMESPACES,
        Backend::Landlock => CloneFlags::empty(),
    };
    let child = move || {
        launch.in_cgroup = cgroup.is_some_and(Cgroup::enter);
        // If the machine runs out of memory before the limit is reached, the sandbox goes first.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        let tied = prctl::set_pdeathsig(Signal::SIGKILL).step("tie the sandbox to its keeper");
        match (tied, backend) {
            (Err(error), _) => launch.fail(error),
            (Ok(()), Backend::Namespaces) => namespaces::init(launch, owner, emptied),
            (Ok(()), Backend::Landlock) => launch.exec(Vec::new()),
        }
    };
    // SAFETY: the keeper starts no thread before its command runs.
    unsafe { sys::spawn(flags, child) }.step(match backend {
        Backend::Namespaces => "create user namespaces",
        Backend::Landlock => "start a process",
    })
}

/// Once confined, the command says whether it is in the cgroup. Its socket then closes on `exec`,
/// or tells why not.
fn await_exec(reports: &UnixStream) -> Result<(bool, Vec<OwnedFd>)> {
    let (confined, descriptors): (Result<bool>, _) =
        channel::receive(reports).step("hear from the new sandbox")?;
    let in_cgroup = confined?;
    match channel::receive::<Result<()>>(reports) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {}
        failure => failure.step("hear from the new sandbox")?.0?,
    }
    Ok((in_cgroup, descriptors))
}

struct Watch<'a> {
    child: Pid,
    control: &'a UnixStream,
    deaths: SignalFd,
    emptied: File,
    broker: Option<Broker<'a>>,
    watchdog: Watchdog,
    cgroup: Option<&'a Cgroup>,
}

impl Watch<'_> {
    fn until_exit(mut self) -> io::Result<Ended> {
        let killed = |limit| Ok(Ended { exit: Exit { status: KILLED, limit }, is_empty: false });
        let mut has_callers = true;
        loop {
            let broker = self.broker.as_ref().filter(|_| has_callers).map(AsFd::as_fd);
            let sources = [self.control.as_fd(), self.deaths.as_fd(), self.emptied.as_fd()];
            let mut sources: Vec<_> = (sources.into_iter().chain(broker))
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                .collect();
            poll(&mut sources, TICK_MILLIS)?;
            let has = |index: usize, flag| {
                sources.get(index).and_then(PollFd::revents).is_some_and(|it| it.contains(flag))
            };
            let [stopped, died, is_empty, asked] =
                [0, 1, 2, 3].map(|index| has(index, PollFlags::POLLIN));
            // With its last caller gone, the broker's descriptor would end every wait at once.
            has_callers &= !has(3, PollFlags::POLLHUP);
            if stopped {
                return killed(None);
            }
            if let Some(status) = self.status(died, is_empty)? {
                let too_large = (status == 128 + libc::SIGXFSZ).then_some(Limit::FileSize);
                let limit = too_large.or_else(|| self.cgroup?.exceeded());
                return Ok(Ended { exit: Exit { status, limit }, is_empty });
            }
            if asked && let Some(broker) = &mut self.broker {
                broker.answer_one();
            }
            if let Some(limit) = self.watchdog.exceeded(self.cgroup)? {
                return killed(Some(limit));
            }
        }
    }

    fn status(&self, died: bool, is_empty: bool) -> io::Result<Option<i32>> {
        let mut status = [0];
        match (is_empty, died) {
            (true, _) => (&self.emptied).read_exact(&mut status).map(|()| Some(status[0].into())),
            (false, true) => self.reap(),
            (false, false) => Ok(None),
        }
    }

    /// Reaps what has ended, and gives the command's status if it is among them.
    fn reap(&self) -> io::Result<Option<i32>> {
        self.deaths.read_signal()?;
        while let Some((pid, status)) = sys::reap(libc::WNOHANG)? {
            if pid == self.child {
                return Ok(Some(status));
            }
        }
        Ok(None)
    }
}
