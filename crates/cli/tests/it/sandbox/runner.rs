//! The kinds of CI runner that every confinement test runs on.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use harness_testkit::{Output, World};

/// Each with the backend that it must get. The traits are those of `machine.c`.
const KINDS: [(&str, &str); 9] = [
    ("", "namespaces"),
    ("stranger", "namespaces"),
    ("no-landlock", "namespaces"),
    ("stranger no-landlock", "namespaces"),
    ("container", "landlock"),
    ("stranger container", "landlock"),
    ("stranger container abi=1", "landlock"),
    ("container abi=4", "landlock"),
    ("stranger apparmor abi=7", "landlock"),
];

const SYSTEM: &str = "/usr, /lib, /lib64, /bin, /sbin, /etc";

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sandbox-tools");
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/sandbox");
    fs::create_dir_all(&folder).unwrap();
    let builds = [
        ("machine", "machine.c", &[][..]),
        ("probe", "probe.c", &[]),
        ("preload.so", "probe.c", &["-DPRELOAD", "-shared", "-fPIC"]),
    ];
    for (name, source, flags) in builds {
        // Another test process may be using the last build.
        let draft = folder.join(format!("{name}.{}", std::process::id()));
        Output::of(Command::new("cc").arg(sources.join(source)).args(flags).arg("-o").arg(&draft))
            .ok();
        fs::set_permissions(&draft, Permissions::from_mode(0o755)).unwrap();
        fs::rename(draft, folder.join(name)).unwrap();
    }
    folder
});

/// Says aloud what this kernel keeps the tests from showing. The project's CI makes it a failure.
pub(crate) fn not_shown(what: &str) {
    assert!(std::env::var_os("REQUIRE_EVERY_SANDBOX").is_none(), "not tested: {what}");
    // Not `eprintln`, whose text is dropped when the test passes.
    std::io::stderr()
        .write_all(format!("NOT TESTED on this machine: {what}\n").as_bytes())
        .unwrap();
}

pub(super) fn on_every_runner(test: impl Fn(&mut Runner)) {
    KINDS.iter().for_each(|(traits, backend)| on(traits, backend, &test));
}

pub(super) fn on_both_backends(test: impl Fn(&mut Runner)) {
    on("", "namespaces", &test);
    on("stranger container", "landlock", &test);
}

#[allow(clippy::print_stderr, reason = "names the runner of a failed test")]
pub(super) fn on(traits: &'static str, backend: &'static str, test: impl Fn(&mut Runner)) {
    let has =
        |feature| Command::new(TOOLS.join("probe")).arg(feature).output().unwrap().status.success();
    let by_namespace = traits.contains("stranger") && !is_root();
    if backend != "none" && !has(backend) || by_namespace && !has("namespaces") {
        return not_shown(&format!("the {backend} backend on a `{traits}` runner"));
    }
    // Shown if the test fails.
    eprintln!("on a `{traits}` runner");
    test(&mut Runner::new(traits, backend));
}

/// With the sandbox's library and, as a hostile program would, without.
pub(super) fn both_ways(probes: &[String]) -> Vec<String> {
    probes.iter().flat_map(|probe| [probe.clone(), format!("LD_PRELOAD= {probe}")]).collect()
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// A world with `shared/`, which the policy makes readable, and `outside/`, which it does not list.
pub(super) struct Runner {
    pub(super) world: World,
    pub(super) traits: &'static str,
    pub(super) backend: &'static str,
}

impl Runner {
    fn new(traits: &'static str, backend: &'static str) -> Self {
        let mut runner = Self { world: crate::world(), traits, backend };
        for folder in ["tools", "shared", "outside"] {
            fs::create_dir(runner.path(folder)).unwrap();
        }
        fs::set_permissions(runner.world.root(), Permissions::from_mode(0o755)).unwrap();
        // Another user may be unable to reach the build folder.
        let tools = ["machine", "probe", "preload.so"].map(|name| TOOLS.join(name));
        for tool in tools.iter().map(PathBuf::as_path).chain([runner.world.binary()]) {
            let to = Path::new(&runner.path("tools")).join(tool.file_name().unwrap());
            if fs::hard_link(tool, &to).is_err() {
                Output::of(Command::new("cp").arg(tool).arg(to)).ok();
            }
        }
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", runner.path("tools"));
        runner.world.set("PATH", path);
        runner.policy("");
        runner
    }

    pub(super) fn path(&self, relative: &str) -> String {
        self.world.root().join(relative).display().to_string()
    }

    pub(super) fn write(&self, relative: &str, content: &str) -> String {
        self.world.write(&format!("../{relative}"), content);
        self.path(relative)
    }

    pub(super) fn script(&self, relative: &str, content: &str) -> String {
        // Written by another process: a thread that forks now would keep the file busy.
        let path = self.write(relative, "");
        let write = "printf %s \"$1\" >\"$0\" && chmod 755 \"$0\"";
        Output::of(Command::new("sh").args(["-c", write, &path, content])).ok();
        path
    }

    pub(super) fn policy(&self, more: &str) {
        let shared = self.path("shared");
        let files =
            format!("read_only: [{SYSTEM}, {shared}], read_write: [/tmp], include_workdir: true");
        self.write(
            "outside/policy.yaml",
            &format!("version: 1\nfilesystem_policy: {{{files}}}\n{more}\n"),
        );
    }

    fn command(&self, traits: &str, words: &[&str]) -> Command {
        if traits.contains("stranger") && is_root() {
            let folders = ["home", "tmp", "work", "shared", "outside"].map(|name| self.path(name));
            Output::of(Command::new("chown").args(["-hR", "54321:54321"]).args(folders)).ok();
        }
        let mut command = self.world.program(self.path("tools/machine"));
        command.args(traits.split_whitespace()).arg("--").args(words);
        command
    }

    /// On the runner, with no sandbox.
    pub(super) fn host(&self, words: &[&str]) -> Command {
        self.command(self.traits, words)
    }

    /// As the runner's user, on the real kernel.
    pub(super) fn unconfined(&self, script: &str) -> Command {
        let user = if self.traits.contains("stranger") && is_root() { "stranger" } else { "" };
        self.command(user, &["sh", "-c", script])
    }

    pub(super) fn sandbox(&self, options: &[&str], script: &str) -> Command {
        let policy = self.path("outside/policy.yaml");
        let start = ["harness", "sandbox", "--policy", &policy];
        self.host(&[&start, options, &["--", "sh", "-c", script]].concat())
    }

    pub(super) fn inside(&self, script: &str) -> Output {
        Output::of(&mut self.sandbox(&[], script))
    }

    /// Each command fails inside, and then succeeds outside, which shows that it could have.
    #[track_caller]
    pub(super) fn denies(&self, commands: &[impl AsRef<str>]) {
        let each = commands.iter().map(|command| format!("({}) >&2; echo $?\n", command.as_ref()));
        let script: String = each.collect();
        let inside = self.inside(&script).ok();
        let outside = Output::of(&mut self.unconfined(&script)).ok();
        let statuses: Vec<_> = inside.stdout.lines().zip(outside.stdout.lines()).collect();
        assert_eq!(statuses.len(), commands.len(), "{inside:?}");
        for (command, (within, without)) in commands.iter().map(AsRef::as_ref).zip(statuses) {
            assert_ne!(within, "0", "`{command}` worked inside\n{}", inside.stderr);
            if without != "0" {
                not_shown(&format!("`{command}`, which fails outside too: {}", outside.stderr));
            }
        }
    }
}
