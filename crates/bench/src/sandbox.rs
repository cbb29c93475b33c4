//! Start-up, overhead and memory of both backends, beside the other sandboxes that are installed.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use harness_testkit::{Output, World};

use crate::timing::{Goal, millis, report, timed};

pub(crate) const OFFLINE: &str = "HARNESS_BENCH_OFFLINE";
const POLICY: &str = "version: 1
network_policies:
  bench:
    endpoints: [{host: localhost, port: 443, protocol: rest, access: read-only}]
";
const ALLOWLIST: &str = include_str!("../../../policies/read-only.yaml");
const CODEX: &str = r#"default_permissions = "bench"
features.network_proxy = true
[permissions.bench]
extends = ":workspace"
network = {enabled = true, mode = "limited", allow_local_binding = true, domains.localhost = "allow"}
"#;
const SRT: &str = r#"{"network": {"allowedDomains": ["localhost"], "deniedDomains": [], "tlsTerminate": {}},
"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}"#;
const NONO: &str = r#"{"meta": {"name": "bench"}, "network": {"allow_domain":
[{"domain": "localhost", "endpoints": [{"method": "GET", "path": "/**"}]}]}}"#;

/// Nothing listens there, so any status is the proxy's own, given inside TLS that it terminated.
const POST: &str = "curl -so /dev/null -w %{http_code} --noproxy '' -X POST https://localhost/";

/// 200 programs, and 1,000 files written, searched, read and removed. It prints its own nanoseconds.
const JOB: &str = r#"set -e; start=$(date +%s%N); cd "$(mktemp -d -p .)"
for d in $(seq 100); do
  mkdir $d; for f in 0 1 2 3 4 5 6 7 8 9; do echo "text $d $f" >$d/$f; done; cat $d/* >/dev/null
done
grep -rc text . >/dev/null; find . -type f -exec sha256sum {} + >/dev/null; rm -r "$PWD"
echo $(($(date +%s%N) - start))"#;
/// The worst case for the landlock backend, which brokers every change of mode, owner or times.
const METADATA_JOB: &str = r#"set -e; start=$(date +%s%N)
cp -a tree copy; rm -r copy
echo $(($(date +%s%N) - start))"#;

/// It prints the nanoseconds that 1,000 connections to its own server take.
const CONNECTIONS: &str = r#"python3 -c 'import socket, time
server = socket.create_server(("127.0.0.1", 0))
start = time.perf_counter_ns()
for _ in range(1000):
    with socket.create_connection(server.getsockname()): server.accept()[0].close()
print(time.perf_counter_ns() - start)'"#;

pub(crate) struct Sandbox {
    pub(crate) name: String,
    /// The words before the command.
    prefix: Vec<String>,
}

impl Sandbox {
    pub(crate) fn new(name: &str, program: &Path, words: &str) -> Self {
        let words = words.split(' ').map(Into::into);
        let prefix = std::iter::once(program.display().to_string()).chain(words).collect();
        Self { name: name.into(), prefix }
    }

    fn command(&self, world: &World, words: &[&str]) -> Command {
        let mut command = world.program(&self.prefix[0]);
        command.args(&self.prefix[1..]).args(words);
        command
    }

    pub(crate) fn shell(&self, world: &World, script: &str) -> Output {
        Output::of(&mut self.command(world, &["sh", "-c", script]))
    }
}

fn bubblewrap() -> PathBuf {
    installed("bwrap").expect("the yardstick is missing: install bubblewrap")
}

/// Runs `group` again as an ordinary user whose network has only loopback, and who sees no other
/// process, unless this is that run.
pub(crate) fn ran_elsewhere(binary: &Path, group: &str) -> bool {
    if std::env::var_os(OFFLINE).is_some() {
        return false;
    }
    let isolation = "--dev-bind / / --unshare-net --unshare-user --uid 1000 --gid 1000 \
                     --unshare-pid --proc /proc --new-session --die-with-parent";
    let mut again = Command::new(bubblewrap());
    again.args(isolation.split(' ')).arg(std::env::current_exe().unwrap()).arg(binary);
    assert!(again.arg(group).env(OFFLINE, "1").status().unwrap().success());
    true
}

pub(crate) fn run(binary: &Path) {
    if ran_elsewhere(binary, "sandbox") {
        return;
    }
    let mut world = World::new(binary);
    // The default inside. Loading a locale is a large part of starting a small program.
    world.set("LANG", "C.UTF-8");
    world.write("inspect.yaml", POLICY);
    world.write("allowlist.yaml", ALLOWLIST.to_owned() + &POLICY.replace("version: 1", ""));
    let ours = |policy: &str| {
        ["namespaces", "landlock"].map(|backend| {
            let words = format!("sandbox --policy {policy}.yaml --backend {backend} --");
            Sandbox::new(backend, binary, &words)
        })
    };
    let isolation = "--ro-bind / / --dev /dev --proc /proc --unshare-all --die-with-parent --";
    let bubblewrap = Sandbox::new("bubblewrap", &bubblewrap(), isolation);
    start_up(&world, &bubblewrap, &ours("inspect"), &ours("allowlist"));
    overhead(&world, &ours("inspect"));
    for sandbox in ours("inspect") {
        memory(&world, &sandbox);
    }
}

pub(crate) fn installed(name: &str) -> Option<PathBuf> {
    let tools = std::env::var_os("TOOLS_DIR").map(|dir| Path::new(&dir).join("sandbox-peers/bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = tools.into_iter().chain(std::env::split_paths(&path));
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

fn inspects(world: &World, sandbox: &Sandbox) -> bool {
    let output = sandbox.shell(world, POST);
    // srt's settings cannot refuse a method, so it tries the server.
    let answered = ["403", "502"].iter().any(|status| output.stdout.ends_with(status));
    if !answered {
        println!("{} did not inspect a request: {}", sandbox.name, output.stderr.trim());
    }
    answered
}

pub(crate) fn peers(world: &World) -> Vec<Sandbox> {
    world.write("../home/.codex/config.toml", CODEX);
    world.write("srt.json", SRT);
    world.write("nono.json", NONO);
    let known = [
        ("nono", "run --silent --profile ./nono.json --allow . --"),
        ("codex", "sandbox -P bench --"),
        ("srt", "--settings srt.json --"),
    ];
    let found = known.into_iter().filter_map(|(name, words)| {
        let program = installed(name).or_else(|| {
            println!("{name} is not installed");
            None
        })?;
        Some(Sandbox::new(name, &program, words))
    });
    found.filter(|peer| inspects(world, peer)).collect()
}

/// The median for each, taking turns so that a change in the machine's load affects all alike.
fn in_turn(sandboxes: &[&Sandbox], runs: usize, sample: impl Fn(&Sandbox) -> Duration) -> Vec<f64> {
    let round = |_| sandboxes.iter().map(|sandbox| sample(sandbox)).collect();
    let rounds: Vec<Vec<Duration>> = (0..=runs).map(round).collect();
    let median = |index: usize| {
        let mut samples: Vec<Duration> = rounds[1..].iter().map(|round| round[index]).collect();
        samples.sort();
        millis(samples[runs / 2])
    };
    (0..sandboxes.len()).map(median).collect()
}

fn start_up(world: &World, bubblewrap: &Sandbox, plain: &[Sandbox; 2], listed: &[Sandbox; 2]) {
    assert!(plain.iter().all(|sandbox| inspects(world, sandbox)));
    let start =
        |sandbox: &Sandbox| timed(|| Output::of(&mut sandbox.command(world, &["/bin/true"])).ok());
    let all: Vec<&Sandbox> = [bubblewrap].into_iter().chain(plain).chain(listed).collect();
    let times = in_turn(&all, 101, start);
    report("start /bin/true: bubblewrap, with no proxy", times[0], "ms", Goal::None);
    for (index, sandbox) in plain.iter().enumerate() {
        let (name, time) = (&sandbox.name, times[1 + index]);
        report(&format!("start /bin/true: {name}"), time, "ms", Goal::None);
        report("  against bubblewrap", time / times[0], "x", Goal::AtMost(2.0));
        report("  with the stock program allowlist", times[3 + index], "ms", Goal::None);
        report("    against bubblewrap", times[3 + index] / times[0], "x", Goal::AtMost(2.5));
    }
    for peer in peers(world) {
        report(
            &format!("start /bin/true: {}", peer.name),
            in_turn(&[&peer], 9, start)[0],
            "ms",
            Goal::None,
        );
    }
}

fn overhead(world: &World, ours: &[Sandbox; 2]) {
    for index in 0..2000 {
        world.write(&format!("tree/{}/{index}", index % 50), "text");
    }
    let outside = Sandbox::new("outside", Path::new("env"), "--");
    let jobs = [
        ("exec- and file-heavy job", JOB, Goal::None),
        ("cp -a of 2,000 files", METADATA_JOB, Goal::None),
        ("1,000 loopback connections", CONNECTIONS, Goal::AtMost(5.0)),
    ];
    for (what, job, goal) in jobs {
        // Timed the second time, when the kernel has finished removing the previous sandbox.
        let job = format!("({job}) >/dev/null; {job}");
        let sample = |sandbox: &Sandbox| {
            Duration::from_nanos(sandbox.shell(world, &job).ok().stdout.trim().parse().unwrap())
        };
        let times = in_turn(&[&outside, &ours[0], &ours[1]], 15, sample);
        report(&format!("{what}: outside"), times[0], "ms", Goal::None);
        for (sandbox, time) in ours.iter().zip(&times[1..]) {
            report(&format!("  {} against outside", sandbox.name), time / times[0], "x", goal);
        }
    }
}

/// Real projects' tests, which `scripts/tools/suites` installs. Each must give the same counts
/// inside as outside. `SUITE` chooses one by the start of its name.
pub(crate) fn suites(binary: &Path) {
    if ran_elsewhere(binary, "suites") {
        return;
    }
    let tools = PathBuf::from(std::env::var_os("TOOLS_DIR").expect("run this through make"));
    let sets = ["slow-suites", "toolchains"].map(|name| tools.join(name));
    let cargo = Output::of(Command::new("rustc").args(["--print", "sysroot"])).ok().stdout;
    let wanted = std::env::var("SUITE").unwrap_or_default();
    let outside = Sandbox::new("outside", Path::new("env"), "--");
    let [namespaces, landlock] = ["namespaces", "landlock"]
        .map(|backend| Sandbox::new(backend, binary, &format!("sandbox --backend {backend} --")));
    let all = sets
        .iter()
        .flat_map(|set| set.join("suites").read_dir().unwrap().flatten().map(move |it| (set, it)));
    for (set, suite) in all.filter(|(_, it)| it.file_name().to_string_lossy().starts_with(&wanted))
    {
        let (mut world, [own, common]) =
            (World::new(binary), [set, &sets[1]].map(|it| it.display()));
        let path = format!("{own}/env/bin:{common}/env/bin:{}/bin:/usr/bin:/bin", cargo.trim());
        world.set("PATH", path).set("LANG", "C.UTF-8");
        Output::of(world.program("cp").arg("-rT").arg(suite.path()).arg(".")).ok();
        let counts = |sandbox: &Sandbox| sandbox.shell(&world, "sh counts").ok().stdout;
        let expected = counts(&outside);
        assert!(expected.contains("passed"), "{suite:?}: {expected}");
        println!("{}", Vec::from_iter(expected.split_whitespace()).join(" "));
        let sample = |sandbox: &Sandbox| timed(|| assert_eq!(counts(sandbox), expected));
        // A short suite is run more often, since one slow moment of the machine weighs more.
        let runs = (Duration::from_secs(20).div_duration_f64(sample(&outside)) as usize).max(3);
        let times = in_turn(&[&outside, &namespaces, &landlock], runs, sample);
        let name = suite.file_name();
        report(&format!("the tests of {}: outside", name.display()), times[0], "ms", Goal::None);
        report("  namespaces against outside", times[1] / times[0], "x", Goal::AtMost(1.1));
        report("  landlock against outside", times[2] / times[0], "x", Goal::AtMost(1.25));
    }
}

fn memory(world: &World, sandbox: &Sandbox) {
    let mut command = sandbox.command(world, &["sh", "-c", &format!("{POST}; read line")]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 3]).unwrap();
    let read =
        |pid: &str, file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let megabytes = |pid: &str, field: &str| {
        let status = read(pid, "status");
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        value.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    };
    let supervisor = child.id().to_string();
    let keeper = read(&supervisor, &format!("task/{supervisor}/children"));
    // The rest is pages of the binary, which every process shares and the kernel can drop.
    let own = megabytes(&supervisor, "RssAnon:") + megabytes(keeper.trim(), "RssAnon:");
    report(
        &format!("private memory of the supervisor and its keeper: {}", sandbox.name),
        own,
        "MB",
        Goal::None,
    );
    child.wait().unwrap();
}
