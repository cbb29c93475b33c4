//! A command in a sandbox, with the proxy as its only way out.

mod layout;
mod network;
mod output;
mod programs;
mod questions;
mod resident;
mod run;
mod scratch;
mod secrets;
mod surroundings;
mod temp;
mod toolchains;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, io};

use harness_egress::Service;
use harness_egress::client::Outbound;
use harness_egress::proxy::{Defaults, ProxyError};
pub use harness_egress::proxy::{Refusal, summary};
use harness_model::Env;
use harness_model::failure::{Category, Failure};
use harness_model::policy::Policy;
pub use harness_sandbox::{Access, Backend, Enforcement, Limit};
use harness_sandbox::{Keeper, Limits, Spec};

use self::layout::{KnownPaths, Layout};
pub use self::output::{Io, Stream};
pub use self::run::OPTION_LISTS;
use self::scratch::{NAMED_CACHES, Scratch, link_caches};
pub use self::temp::{discard, private_dir, remove_abandoned, remove_tree, scratch_dir, temp_root};

/// Variables that say how to show text and time, and nothing about the host.
const INHERITED: [&str; 6] = ["LANG", "LC_ALL", "TZ", "TERM", "COLORTERM", "NO_COLOR"];
/// Runtimes count the processors here.
const PROCESSORS: &str = "/sys/devices/system/cpu";

#[derive(Debug, thiserror::Error)]
pub enum JailError {
    #[error("cannot {step}: {cause}")]
    Io { step: String, cause: io::Error },
    #[error("{0}")]
    Policy(String),
    #[error("{}", explain(.0))]
    Unavailable(Vec<(Backend, String)>),
    #[error(transparent)]
    Sandbox(#[from] harness_sandbox::Error),
    #[error(transparent)]
    Proxy(#[from] ProxyError),
}

impl From<JailError> for Failure {
    fn from(error: JailError) -> Self {
        Category::SetupError.because(error.to_string())
    }
}

impl From<JailError> for harness_model::Error {
    fn from(error: JailError) -> Self {
        Self::Failed(error.into())
    }
}

fn failed(step: impl fmt::Display) -> impl FnOnce(io::Error) -> JailError {
    move |cause| JailError::Io { step: step.to_string(), cause }
}

fn explain(failures: &[(Backend, String)]) -> String {
    let mut text = String::from("this machine cannot enforce the sandbox's policy");
    for (backend, cause) in failures {
        let remedy = match backend {
            Backend::Namespaces => {
                "Linux 5.12 or later with unprivileged user namespaces (on Ubuntu, `sudo sysctl \
                 kernel.apparmor_restrict_unprivileged_userns=0`; in Docker, `--privileged`)"
            }
            Backend::Landlock => {
                "Linux 5.14 or later with `landlock` in its `lsm=` list, and a container profile \
                 that allows Landlock and seccomp"
            }
        };
        text += &format!("\n  {backend}: {cause}\n    It needs {remedy}.");
    }
    text
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited,
    TimedOut,
    Cancelled,
    Limit(Limit),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, key) = match self {
            Self::Exited => return f.write_str("exited"),
            Self::TimedOut => return f.write_str("ran out of time"),
            Self::Cancelled => return f.write_str("was stopped"),
            Self::Limit(Limit::Processes) => ("started too many processes", "processes"),
            Self::Limit(Limit::Memory) => ("used too much memory", "memory_mb"),
            Self::Limit(Limit::FileSize) => ("wrote too large a file", "file_size_mb"),
            Self::Limit(Limit::Output) => ("printed too much", "output_mb"),
        };
        write!(f, "{what}; the policy's `limits.{key}` sets the limit")
    }
}

#[derive(Debug)]
pub struct Finished {
    /// As a shell reports it: 128 plus the signal's number, if a signal ended the command.
    pub status: i32,
    pub ending: Ending,
    pub enforcement: Enforcement,
    /// Those of this command alone.
    pub refusals: Vec<Refusal>,
    /// It left a process that [`Jail::run_and_keep`] keeps.
    pub started_server: bool,
}

type Chore = Box<dyn FnOnce() -> Result<(), JailError> + Send>;

/// Setters record what is wanted; `run` checks it. The private folders go when this is dropped.
pub struct Jail {
    /// First, so that its processes end before their folders go.
    resident: Mutex<Option<resident::Resident>>,
    policy: Policy,
    workdir: PathBuf,
    scratch: Scratch,
    /// Serves the landlock backend, and fixes the proxy's port on both.
    listener: TcpListener,
    address: SocketAddr,
    /// Chosen by the user, or else by the first start that works.
    backend: OnceLock<Backend>,
    /// For the first start, which need not then wait for it to load.
    spare_keeper: Mutex<Option<Keeper>>,
    /// To do before the first command, while its sandbox is being built.
    chores: Mutex<Vec<Chore>>,
    layout: Layout,
    env: BTreeMap<OsString, OsString>,
    programs: Vec<PathBuf>,
    /// With no target, a name for the proxy's certificates.
    aliases: Vec<(PathBuf, Option<PathBuf>)>,
    services: Vec<(String, Arc<dyn Service>)>,
    audit_log: Option<PathBuf>,
    outbound: Outbound,
    /// The host's variables, with a PATH that no command can change.
    fixed_host: Env,
    /// What has been learnt of them serves every command.
    defaults: OnceLock<Arc<Defaults>>,
}

impl Jail {
    /// `workdir` is shared, and is writable if the policy includes it.
    pub fn new(host: &Env, policy: Policy, workdir: &Path) -> Result<Self, JailError> {
        let spare_keeper = Mutex::new(Some(Keeper::spawn()?));
        let scratch =
            Scratch::new(host, workdir).map_err(failed("make a temporary folder; set TMPDIR"))?;
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed("listen on 127.0.0.1"))?;
        let address = listener.local_addr().map_err(failed("listen on 127.0.0.1"))?;
        let mut layout = Layout::of_policy(&policy)?;
        layout.share(workdir, if policy.include_workdir { Access::Write } else { Access::Read });
        layout.share(&scratch.home, Access::Write);
        layout.share(&scratch.tmp, Access::Write);
        let known = KnownPaths::default();
        let toolchains = toolchains::discover(host, &layout, &known);
        layout.secrets = secrets::find(host, &toolchains.prefixes, &scratch.blank_xml(), &known);
        layout.offer(Path::new(PROCESSORS), &known);
        for folder in toolchains.folders.iter().chain([&scratch.support, &scratch.own_binary]) {
            layout.offer(folder, &known);
        }
        let path = format!("{}:{}", scratch.support.display(), toolchains.path);
        let mut fixed_host = host.clone();
        fixed_host.set("PATH", toolchains.fixed_path);
        let mut jail = Self {
            resident: Mutex::default(),
            policy,
            workdir: layout::resolved(workdir),
            programs: vec![scratch.own_binary.clone()],
            scratch,
            listener,
            address,
            backend: OnceLock::new(),
            spare_keeper,
            chores: Mutex::default(),
            layout,
            env: BTreeMap::new(),
            aliases: Vec::new(),
            services: Vec::new(),
            audit_log: None,
            outbound: Outbound::new(host),
            fixed_host,
            defaults: OnceLock::new(),
        };
        let (home, tmp) = (jail.home().to_owned(), jail.tmp().to_owned());
        // Ruby would install gems beside itself. It still finds those that are there.
        jail.env("GEM_HOME", home.join(".gems"));
        jail.env("PATH", path).env("HOME", home).env("TMPDIR", tmp).env("LANG", "C.UTF-8");
        jail.env("USER", "sandbox").env("LOGNAME", "sandbox");
        // The leak check needs `ptrace`, and without it fails every program built with ASan.
        jail.env("LSAN_OPTIONS", "detect_leaks=0");
        let inherited =
            INHERITED.into_iter().filter_map(|name| Some((name, host.get(name)?.into())));
        for (name, value) in inherited.chain(toolchains.variables) {
            jail.env(name, value);
        }
        Ok(jail)
    }

    /// The proxy as seen from inside: `http://127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn home(&self) -> &Path {
        &self.scratch.home
    }

    pub fn tmp(&self) -> &Path {
        &self.scratch.tmp
    }

    /// The host's PATH, without the folders that the policy makes writable.
    pub fn fixed_path(&self) -> &str {
        self.fixed_host.get("PATH").unwrap_or_default()
    }

    /// Keeps package managers' downloads in `folder`. Call it before the first command.
    pub fn cache(&mut self, folder: &Path) -> &mut Self {
        let step = format!("use the cache in {}", folder.display());
        let (home, cache) = (self.home().to_owned(), layout::resolved(folder));
        self.env.extend(
            NAMED_CACHES.map(|(variable, name)| (variable.into(), cache.join(name).into())),
        );
        self.before_first_command(move || link_caches(&home, &cache).map_err(failed(step)));
        self.share(folder, Access::Write)
    }

    /// If `work` fails, so does that command, which then has not begun.
    pub fn before_first_command(
        &mut self,
        work: impl FnOnce() -> Result<(), JailError> + Send + 'static,
    ) -> &mut Self {
        self.chores.get_mut().unwrap_or_else(PoisonError::into_inner).push(Box::new(work));
        self
    }

    /// Rules out the other backend.
    pub fn backend(&mut self, backend: Backend) -> &mut Self {
        self.backend = backend.into();
        self
    }

    /// A path that is shared twice is writable if either share is.
    pub fn share(&mut self, path: impl AsRef<Path>, access: Access) -> &mut Self {
        self.layout.share(path.as_ref(), access);
        self
    }

    /// Shows `path` at `at`. Needs the namespace backend.
    pub fn share_at(
        &mut self,
        path: impl AsRef<Path>,
        at: impl AsRef<Path>,
        access: Access,
    ) -> &mut Self {
        self.layout.share_at(path.as_ref(), at.as_ref(), access);
        self
    }

    /// Gives something that is shared a second name, unless a share has that name or could change it.
    pub fn alias(&mut self, name: impl AsRef<Path>, target: impl AsRef<Path>) -> &mut Self {
        self.aliases.push((name.as_ref().into(), Some(target.as_ref().into())));
        self
    }

    /// The same, for the certificates that a command needs in order to trust the proxy.
    pub fn alias_certificates(&mut self, name: impl AsRef<Path>) -> &mut Self {
        self.aliases.push((name.as_ref().into(), None));
        self
    }

    /// Puts our own binary first on PATH under `name`, by which it knows what to be. Gives the path.
    pub fn add_command(&mut self, name: &str) -> Result<PathBuf, JailError> {
        let link = self.scratch.support.join(name);
        std::os::unix::fs::symlink(&self.scratch.own_binary, &link)
            .map_err(failed(format!("add the command {name}")))?;
        Ok(link)
    }

    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    /// Shares a program, and adds it to `process.binaries` if the policy has that list.
    pub fn allow_program(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.layout.offer(path.as_ref(), &KnownPaths::default());
        self.programs.push(layout::resolved(path.as_ref()));
        self
    }

    pub fn service(&mut self, prefix: &str, service: Arc<dyn Service>) -> &mut Self {
        self.services.push((prefix.into(), service));
        self
    }

    pub fn audit_log(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.audit_log = Some(path.as_ref().into());
        self
    }

    /// Reuses a client that the supervisor has already.
    pub fn outbound(&mut self, outbound: Outbound) -> &mut Self {
        self.outbound = outbound;
        self
    }

    /// Builds an empty sandbox to learn what works here, and keeps to the backend that did.
    pub fn probe(&self) -> Result<Enforcement, JailError> {
        let mut failures = Vec::new();
        for backend in self.candidates() {
            match self.try_backend(backend) {
                Ok(enforcement) => {
                    self.backend.get_or_init(|| backend);
                    return Ok(enforcement);
                }
                Err(error) => failures.push((backend, error.to_string())),
            }
        }
        Err(JailError::Unavailable(failures))
    }

    /// What `backend` would enforce, learnt by building it around no command.
    pub fn try_backend(&self, backend: Backend) -> Result<Enforcement, JailError> {
        let programs = self.policy.binaries.as_ref().map(|_| Vec::new());
        let bare = self.bare_spec(backend, &Layout::default());
        let spec = Spec { workdir: "/".into(), programs, ..bare };
        let stdio = output::null_streams().map_err(failed("open /dev/null"))?;
        Ok(self.keeper()?.build(&spec, &stdio)?.started()?.enforcement)
    }

    fn keeper(&self) -> Result<Keeper, JailError> {
        let spare = self.spare_keeper.lock().ok().and_then(|mut spare| spare.take());
        Ok(spare.map_or_else(Keeper::spawn, Ok)?)
    }

    fn candidates(&self) -> Vec<Backend> {
        self.backend.get().map_or(vec![Backend::Namespaces, Backend::Landlock], |&only| vec![only])
    }

    fn bare_spec(&self, backend: Backend, layout: &Layout) -> Spec {
        let (limits, shares) = (self.policy.limits, layout.shares());
        Spec {
            backend,
            command: Vec::new(),
            env: Vec::new(),
            workdir: self.workdir.clone(),
            links: layout.links.clone(),
            aliases: Vec::new(),
            hidden: layout.hidden(&shares),
            shares,
            programs: None,
            applets: Vec::new(),
            doors: Vec::new(),
            limits: Limits {
                processes: limits.processes,
                memory_bytes: megabytes(limits.memory_mb),
                file_bytes: megabytes(limits.file_size_mb),
            },
        }
    }
}

fn megabytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}
