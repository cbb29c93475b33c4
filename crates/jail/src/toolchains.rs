//! The toolchains on the host's PATH, wherever they are installed, and nothing that lies beside them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::iter::successors;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use harness_model::Env;

use super::layout::{KnownPaths, Layout, expand};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SYSTEM: [&str; 3] = ["/usr", "/bin", "/sbin"];

/// What lies beside `bin` in an installation and holds no settings of the user's.
const PARTS: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// Files that mark a folder as a JDK, Go, Maven, Homebrew or conda, and the rest of each.
const MARKED: [(&str, &[&str]); 5] = [
    ("release", &["release", "conf", "jmods", "jre"]),
    ("pkg/tool", &["pkg", "src", "go.env", "VERSION"]),
    ("bin/m2.conf", &["boot", "conf/logging"]),
    ("Cellar", &["Cellar", "opt"]),
    ("conda-meta", &["share", "ssl"]),
];

/// Version managers, whose programs on PATH only lead to the real ones: the variable that names
/// the manager's folder, its default below the home, and the parts that hold toolchains.
const MANAGERS: [(&str, &str, &[&str]); 8] = [
    (
        "RUSTUP_HOME",
        ".rustup",
        &["toolchains", "settings.toml", "update-hashes", "downloads", "tmp"],
    ),
    ("PYENV_ROOT", ".pyenv", &["versions", "version", "libexec", "plugins", "pyenv.d", "shims"]),
    ("RBENV_ROOT", ".rbenv", &["versions", "version", "libexec", "rbenv.d", "shims"]),
    ("ASDF_DATA_DIR", ".asdf", &["installs", "plugins"]),
    ("MISE_DATA_DIR", ".local/share/mise", &["installs"]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""]),
    ("UV_TOOL_DIR", ".local/share/uv/tools", &[""]),
    ("PIPX_HOME", ".local/share/pipx", &["venvs"]),
];
/// Variables that name a folder of toolchains and nothing else.
const ROOTS: [&str; 4] = ["RUNNER_TOOL_CACHE", "JAVA_HOME", "GOROOT", "DOTNET_ROOT"];
/// Debian's Ruby installs gems here.
const SYSTEM_GEMS: &str = "/var/lib/gems";
/// The folder that `GEM_HOME` names may hold credentials too.
const GEM_PARTS: [&str; 3] = ["gems", "specifications", "extensions"];
const SELECTORS: [&str; 3] = ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION"];

/// Where the installed versions are, below a version manager's folder or a runner's tool cache.
const VERSIONS: [(&str, &str); 8] = [
    ("PYENV_ROOT", "versions/*"),
    ("RBENV_ROOT", "versions/*"),
    ("ASDF_DATA_DIR", "installs/*/*"),
    ("MISE_DATA_DIR", "installs/*/*"),
    ("UV_PYTHON_INSTALL_DIR", "*"),
    ("UV_TOOL_DIR", "*"),
    ("PIPX_HOME", "venvs/*"),
    ("RUNNER_TOOL_CACHE", "*/*/*"),
];
/// The kernel gives up after 40.
const MAX_LINKS: usize = 8;

#[derive(Default)]
pub(super) struct Toolchains {
    pub(super) path: String,
    /// The entries of `path` that no command can change.
    pub(super) fixed_path: String,
    /// To share read-only. Some may not exist.
    pub(super) folders: Vec<PathBuf>,
    /// The folders that tools are installed in, which may hold their settings.
    pub(super) prefixes: BTreeSet<PathBuf>,
    pub(super) variables: Vec<(&'static str, OsString)>,
}

/// Nothing is shared for the sake of a folder that a command can write, such as a project's
/// `.venv/bin`: a link there could lead anywhere.
pub(super) fn discover(host: &Env, layout: &Layout, known: &KnownPaths) -> Toolchains {
    let home = host.get("HOME").map(|home| known.resolved(Path::new(home)));
    let can_redirect = |path: &Path| layout.can_redirect(path, known);
    // A relative entry would run the repository's files, and the home itself holds secrets.
    let is_safe = |folder: &Path| {
        folder.is_absolute()
            && folder.is_dir()
            && !home.as_deref().unwrap_or(Path::new("/")).starts_with(known.resolved(folder))
    };
    let is_fixed = |folder: &Path| is_safe(folder) && !can_redirect(folder);
    let mut entries: Vec<&str> = Vec::new();
    for entry in host.get("PATH").unwrap_or(DEFAULT_PATH).split(':') {
        if !entries.contains(&entry) && is_safe(Path::new(entry)) {
            entries.push(entry);
        }
    }
    let mut found = Toolchains { path: entries.join(":"), ..Toolchains::default() };
    entries.retain(|entry| !can_redirect(Path::new(entry)));
    found.fixed_path = entries.join(":");
    for folder in entries.iter().map(Path::new) {
        found.add_installation(folder);
        // A system's own folders hold thousands of links, which lead to its own files.
        if !is_system(folder) || folder.starts_with("/usr/local") {
            found.follow_links(folder, known, can_redirect, is_safe);
        }
    }
    for (variable, default, parts) in MANAGERS {
        let root =
            host.get(variable).map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(default)));
        if let Some(root) = root.filter(|root| is_safe(root)) {
            found
                .folders
                .extend(parts.iter().map(|part| root.join(part)).filter(|_| is_fixed(&root)));
            found.variables.push((variable, root.into()));
        }
    }
    for variable in ROOTS {
        if let Some(root) = host.get(variable).map(Path::new).filter(|root| is_safe(root)) {
            found.folders.extend(is_fixed(root).then(|| root.to_owned()));
            found.variables.push((variable, root.into()));
        }
    }
    found.folders.push(SYSTEM_GEMS.into());
    if let Some(gems) = host.get("GEM_HOME").filter(|gems| is_fixed(Path::new(gems))) {
        found.folders.extend(GEM_PARTS.map(|part| Path::new(gems).join(part)));
        // With a separator at its end, Ruby adds its own folders.
        found.variables.push(("GEM_PATH", format!("{gems}:").into()));
    }
    for (variable, root) in &found.variables {
        let versions = VERSIONS.iter().filter(|(name, _)| name == variable);
        found.prefixes.extend(versions.flat_map(|(_, pattern)| expand(root.as_ref(), pattern)));
    }
    found
        .variables
        .extend(SELECTORS.iter().filter_map(|&name| Some((name, host.get(name)?.into()))));
    found
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|root| path.starts_with(root))
}

impl Toolchains {
    fn add_installation(&mut self, programs: &Path) {
        let prefix = programs.parent().filter(|_| programs.ends_with("bin"));
        let is_known = prefix.is_some_and(|prefix| !self.prefixes.insert(prefix.into()));
        if is_known || is_system(programs) {
            return;
        }
        self.folders.push(programs.into());
        let Some(prefix) = prefix else { return };
        let marked = MARKED.iter().filter(|(mark, _)| prefix.join(mark).exists());
        let parts = PARTS.iter().chain(marked.flat_map(|(_, parts)| *parts));
        self.folders.extend(parts.map(|part| prefix.join(part)));
    }

    /// Adds each program that a link in `folder` leads to, and its installation if it is in a `bin`.
    fn follow_links(
        &mut self,
        folder: &Path,
        known: &KnownPaths,
        can_redirect: impl Fn(&Path) -> bool,
        is_safe: impl Fn(&Path) -> bool,
    ) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
            let steps: Vec<PathBuf> =
                successors(next(&link.path()), next).take(MAX_LINKS).collect();
            if steps.iter().all(|step| step.parent() == Some(folder)) {
                continue;
            }
            let program = known.resolved(steps.last().unwrap_or(&link.path()));
            let runs = program.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
            if !runs || steps.iter().any(|step| can_redirect(step)) {
                continue;
            }
            if let Some(programs) = program.parent().filter(|it| it.ends_with("bin") && is_safe(it))
            {
                self.add_installation(programs);
            }
            self.folders
                .extend(steps.into_iter().filter(|step| !is_system(step) || !is_system(&program)));
        }
    }
}
