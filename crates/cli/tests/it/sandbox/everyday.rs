//! What ordinary programs expect of a machine. Each works inside, and reaches nothing of the host's.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::process::{Child, Stdio};

use harness_testkit::Output;

use super::runner::{Runner, both_ways, not_shown, on, on_both_backends, on_every_runner};

/// A command outside that prints a line, and then keeps what it made until its input closes.
fn holder(runner: &Runner, script: &str) -> (Child, String) {
    let mut command = runner.unconfined(script);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (child, line)
}

#[test]
fn temporary_folders_work_by_name_and_are_not_the_hosts() {
    on_every_runner(|runner| {
        for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
            let hosts =
                tempfile::Builder::new().prefix("harness-test-").tempfile_in(folder).unwrap();
            let hosts = hosts.path().display().to_string();
            Output::of(runner.world.program("chmod").args(["666", &hosts])).ok();
            let script = format!(
                "set -e; mkdir -p {hosts}.d/a; cd {hosts}.d; echo own >a/file; ln -s {hosts}.d/a link
                 chmod 600 {hosts}.d/a/file; mv {hosts}.d/a/file $(mktemp {hosts}.d/a/XXXXXX)
                 probe serve {hosts}.d/socket; env -i sh -c 'cat {hosts}.d/link/*'
                 LD_PRELOAD= probe write {hosts}.new || true"
            );
            assert_eq!(runner.inside(&script).ok().stdout, "own\n");
            assert!(["d", "new"].iter().all(|it| !Path::new(&format!("{hosts}.{it}")).exists()));
            let listed = format!("ls {folder} | grep {}", &hosts[folder.len() + 1..]);
            runner.denies(&both_ways(&[format!("cat {hosts}"), listed]));
        }
    });
}

#[test]
fn the_library_keeps_out_of_sight_and_real_paths_in_tmp_stay_real() {
    on_both_backends(|runner| {
        let work = runner.path("work");
        let script =
            format!("env -i A=b env; mkdir -p {work}/a/b; cd /tmp; touch .{}/a/b/c", &work[4..]);
        if work.starts_with("/tmp/") {
            assert_eq!(runner.inside(&script).ok().stdout, "A=b\n");
            assert!(runner.world.path("a/b/c").exists());
        } else {
            assert_eq!(runner.inside("env -i A=b env").ok().stdout, "A=b\n");
        }
    });
}

#[test]
fn semaphores_terminals_interfaces_and_processors_are_there() {
    on_every_runner(|runner| {
        let script =
            "set -e; for what in semaphore own-terminal interfaces pair; do probe $what; done
            LD_PRELOAD= probe own-terminal; cat /sys/devices/system/cpu/online";
        runner.inside(script).ok();
    });
}

#[test]
fn a_terminal_of_the_host_cannot_be_opened() {
    on_every_runner(|runner| {
        let (mut child, name) = holder(runner, "probe hold-terminal");
        let probes = ["read", "write", "terminal"].map(|how| format!("probe {how} {name}"));
        runner.denies(&both_ways(&probes));
        child.wait().unwrap();
    });
}

fn datagrams_reach_only_its_own_sockets(runner: &mut Runner) {
    let own = format!("0 '*0' ./socket /tmp/socket @{}", runner.path("own"));
    runner.inside(&format!("set -e; for name in {own}; do probe echo \"$name\"; done")).ok();

    let (udp, name) = (UdpSocket::bind("127.0.0.1:0").unwrap(), runner.path("work/log"));
    let by_name = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let by_path = UnixDatagram::bind(&name).unwrap();
    udp.set_nonblocking(true).unwrap();
    [&by_name, &by_path].iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let targets = [udp.local_addr().unwrap().port().to_string(), format!("@{name}"), name];
    let probes = targets.map(|target| format!("probe every-send {target}"));
    let received = || [udp.recv(&mut [0]), by_name.recv(&mut [0]), by_path.recv(&mut [0])];
    runner.inside(&(both_ways(&probes).join("; ") + "; echo tried")).ok().says("tried");
    assert!(received().iter().all(Result::is_err));
    Output::of(&mut runner.unconfined(&probes.join("; "))).ok();
    assert!(received().iter().all(Result::is_ok));
}

#[test]
fn datagrams_stay_inside() {
    on_every_runner(datagrams_reach_only_its_own_sockets);
    on("container no-sock-diag", "landlock", datagrams_reach_only_its_own_sockets);
}

#[test]
fn a_port_that_is_shared_with_the_host_leads_nowhere() {
    on_both_backends(|runner| {
        for kind in ["stream", "datagram"] {
            let (mut child, port) = holder(runner, &format!("probe hold-port {kind}"));
            let script = format!("probe share-port {kind} {port}");
            runner.inside(&format!("{script}; echo tried")).ok().says("tried");
            drop(child.stdin.take());
            let mut report = String::new();
            child.stdout.take().unwrap().read_to_string(&mut report).unwrap();
            assert_eq!(report, "untouched\n");
            child.wait().unwrap();
        }
    });
}

#[test]
fn system_v_objects_are_its_own_and_go_with_it() {
    on_every_runner(|runner| {
        let (mut child, ids) = holder(runner, "probe hold-ipc");
        let uses = ["use-shm", "use-sem", "use-msg"].into_iter().zip(ids.split(' '));
        let mut probes: Vec<_> = uses.map(|(how, id)| format!("probe {how} {id}")).collect();
        probes.push("probe scan-shm".into());
        runner.denies(&probes);
        child.wait().unwrap();

        let size = runner.inside("probe own-ipc").ok().stdout;
        let table = fs::read_to_string("/proc/sysvipc/shm").unwrap();
        assert!(table.lines().all(|row| row.split_whitespace().nth(3) != Some(size.trim())));
    });
}

#[test]
fn attributes_are_set_only_in_writable_folders() {
    on_every_runner(|runner| {
        runner.write("work/file", "");
        if !runner.unconfined("probe attribute file").status().unwrap().success() {
            return not_shown("attributes, which the temporary folder's file system lacks");
        }
        runner.inside("probe attribute file").ok();
        let file = runner.write("shared/file", "");
        std::os::unix::fs::symlink(&file, runner.path("work/link")).unwrap();
        runner.denies(&[format!("probe attribute {file}"), "probe attribute link".into()]);
    });
}

#[test]
fn a_signal_interrupts_no_call_that_it_would_not_outside() {
    on_both_backends(|runner| drop(runner.inside("touch file && probe interrupted file").ok()));
}

#[test]
fn what_was_made_in_tmpdir_can_be_renamed_into_the_working_directory() {
    on_every_runner(|runner| {
        let script = "set -e; mkdir -p $TMPDIR/a/b full/x; echo text >$TMPDIR/a/b/file; ln -s b $TMPDIR/a/link
            chmod 750 $TMPDIR/a/b/file; echo old >file; echo new >/tmp/file; probe rename /tmp/file file
            if probe rename $TMPDIR/a full; then exit 1; fi
            probe rename $TMPDIR/a a; cat file a/link/file; stat -c %a a/b/file; ls -A . $TMPDIR | grep -v :";
        assert_eq!(runner.inside(script).ok().stdout, "new\ntext\n750\na\nfile\nfull\n\n");
        // A copy would lose what is written next.
        let script = "exec 3>$TMPDIR/open; probe rename $TMPDIR/open open; echo late >&3; cat $TMPDIR/open open";
        runner.inside(script).says("late");
    });
}
