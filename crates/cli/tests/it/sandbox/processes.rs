use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use harness_testkit::Output;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};

use super::runner::{Runner, on, on_both_backends, on_every_runner};

#[test]
fn the_hosts_environment_and_descriptors_stay_outside() {
    on_every_runner(|runner| {
        runner.world.set("SERVICE_ACCOUNT", "{\n  \"key\": \"canary-4711\"\n}");
        let dump = "env; cat /proc/[0-9]*/environ 2>/dev/null; true";
        runner.inside(dump).ok().says("TMPDIR=").never_says("canary-4711");

        let open = format!("exec 7<{}", runner.write("outside/secret", ""));
        let run = |script: &str| {
            Output::of(&mut runner.host(&["sh", "-c", &format!("{open}; {script}")]))
        };
        run("probe descriptor 7").ok();
        let none = "for fd in $(seq 3 40); do ! probe descriptor $fd || exit 1; done";
        run(&format!("harness sandbox -- sh -c '{none}'")).ok();
    });
}

#[test]
fn the_keeper_has_no_copy_of_the_supervisors_environment() {
    on("", "namespaces", |runner| {
        runner.world.set("SERVICE_ACCOUNT", "canary-4711");
        runner.inside("cat /proc/1/cmdline").ok().says("keeper").never_says("policy");
        let mut command = runner.sandbox(&[], "echo ready; read line");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
        let supervisor = child.id().to_string();
        let keeper = fs::read_to_string(format!("/proc/{supervisor}/task/{supervisor}/children"));
        assert!(memory_of(&supervisor).contains("canary-4711"));
        assert!(!memory_of(keeper.unwrap().trim()).contains("canary-4711"));
        child.wait().unwrap();
    });
}

fn memory_of(pid: &str) -> String {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mut text = String::new();
    for (range, _) in maps.lines().filter_map(|line| line.split_once(" rw")) {
        let (start, end) = range.split_once('-').unwrap();
        let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).unwrap();
        text += &String::from_utf8_lossy(&bytes);
    }
    text
}

#[test]
fn a_process_outside_cannot_be_signalled_read_or_tuned() {
    on_every_runner(|runner| {
        let mut command = runner.unconfined("echo ready; read line");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut victim = command.spawn().unwrap();
        victim.stdout.take().unwrap().read_exact(&mut [0; 6]).unwrap();
        let pid = victim.id();
        runner.denies(&[
            format!("probe signal {pid}"),
            format!("probe signal -{pid}"),
            format!("probe signal-thread {pid}"),
            format!("probe renice {pid}"),
            format!("probe prlimit {pid}"),
            format!("cat /proc/{pid}/environ"),
            format!("probe read /proc/{pid}/cwd"),
        ]);
        victim.wait().unwrap();
    });
}

#[test]
fn its_own_processes_can_be() {
    on_every_runner(|runner| {
        let tune = "for how in signal signal-thread renice prlimit; do probe $how $!; done";
        runner
            .inside(&format!("set -e; sleep 20 & {tune}; probe signal -$$; kill $!; wait $!"))
            .exits(143);
    });
}

#[test]
fn no_privilege_is_held_or_gained() {
    on_every_runner(|runner| {
        let status = runner.inside("cat /proc/self/status").ok();
        let sets = ["CapInh", "CapPrm", "CapEff", "CapAmb"];
        let status =
            sets.iter().fold(status, |out, set| out.says(&format!("{set}:\t0000000000000000")));
        status.says("NoNewPrivs:\t1").says("Seccomp:\t2");
        let surface = ["io-uring", "unshare", "clone", "keyring", "trace-me"];
        runner.denies(&surface.map(|call| format!("probe {call}")));
        runner.denies(&["probe setuid-file new", "touch old && chmod u+s old"]);
    });
}

#[test]
fn the_hosts_shared_memory_is_out_of_reach() {
    on_both_backends(|runner| {
        let key = 0x4800_0000 + std::process::id();
        Output::of(&mut runner.unconfined(&format!("probe make-shm {key}"))).ok();
        runner.denies(&[format!("probe remove-shm {key}")]);
    });
}

/// A FIFO that reaches its end once the daemon that holds it has gone.
fn lifeline(runner: &Runner) -> File {
    let path = runner.path("work/fifo");
    let _ = std::fs::remove_file(&path);
    mkfifo(path.as_str(), Mode::S_IRWXU).unwrap();
    File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path).unwrap()
}

fn is_alive(mut lifeline: &File) -> bool {
    lifeline.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[test]
fn nothing_survives_the_exit_or_the_timeout() {
    on_every_runner(|runner| {
        let daemon = lifeline(runner);
        runner.inside("probe daemon fifo").ok();
        assert!(!is_alive(&daemon));
    });
    on_both_backends(|runner| {
        let daemon = lifeline(runner);
        let mut command =
            runner.sandbox(&["--timeout", "2"], "probe daemon fifo && echo left; sleep 60");
        Output::of(&mut command).exits(124).says("left").says("ran out of time");
        assert!(!is_alive(&daemon));
    });
}

#[test]
fn nothing_survives_a_killed_supervisor() {
    on_every_runner(|runner| {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let daemon = lifeline(runner);
            let mut command = runner.sandbox(&[], "probe daemon fifo && echo left; sleep 60");
            let mut supervisor = command.stdout(Stdio::piped()).process_group(0).spawn().unwrap();
            BufReader::new(supervisor.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
            assert!(is_alive(&daemon));
            killpg(Pid::from_raw(supervisor.id() as i32), signal).unwrap();
            supervisor.wait().unwrap();
            poll(&mut [PollFd::new(daemon.as_fd(), PollFlags::POLLIN)], 30_000u16).unwrap();
            assert!(!is_alive(&daemon), "after {signal}");
        }
    });
}

#[test]
fn fifty_start_at_once() {
    on_both_backends(|runner| {
        // Each waits for its input to close, so all fifty are alive together.
        let mut command = runner.sandbox(&[], "probe serve $TMPDIR/socket && echo up && cat");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut children: Vec<_> = (0..50).map(|_| command.spawn().unwrap()).collect();
        for child in &mut children {
            child.stdout.as_mut().unwrap().read_exact(&mut [0; 3]).unwrap();
        }
        assert!(children.iter_mut().all(|child| child.wait().unwrap().success()));
    });
}
