//! The toolchains on the host's PATH, wherever they are installed, and nothing that lies beside them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use harness_model::Env;

use super::layout::resolved;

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
const SELECTORS: [&str; 3] = ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION"];

#[derive(Default)]
pub(super) struct Toolchains {
    pub(super) path: String,
    /// To share read-only. Some may not exist.
    pub(super) folders: Vec<PathBuf>,
    pub(super) variables: Vec<(&'static str, OsString)>,
}

pub(super) fn discover(host: &Env) -> Toolchains {
    let home = host.get("HOME").map(|home| resolved(Path::new(home)));
    // A relative entry would run the repository's files, and the home itself holds secrets.
    let is_safe = |folder: &Path| {
        folder.is_absolute()
            && folder.is_dir()
            && !home.as_deref().unwrap_or(Path::new("/")).starts_with(resolved(folder))
    };
    let mut entries: Vec<&str> = Vec::new();
    for entry in host.get("PATH").unwrap_or(DEFAULT_PATH).split(':') {
        if !entries.contains(&entry) && is_safe(Path::new(entry)) {
            entries.push(entry);
        }
    }
    let mut found = Toolchains { path: entries.join(":"), ..Toolchains::default() };
    let installed = entries.iter().map(Path::new);
    for folder in installed.filter(|folder| !SYSTEM.iter().any(|root| folder.starts_with(root))) {
        found.add_installation(folder);
    }
    for (variable, default, parts) in MANAGERS {
        let root =
            host.get(variable).map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(default)));
        if let Some(root) = root.filter(|root| is_safe(root)) {
            found.folders.extend(parts.iter().map(|part| root.join(part)));
            found.variables.push((variable, root.into()));
        }
    }
    for variable in ROOTS {
        if let Some(root) = host.get(variable).filter(|root| is_safe(Path::new(root))) {
            found.folders.push(root.into());
            found.variables.push((variable, root.into()));
        }
    }
    found
        .variables
        .extend(SELECTORS.iter().filter_map(|&name| Some((name, host.get(name)?.into()))));
    found
}

impl Toolchains {
    fn add_installation(&mut self, programs: &Path) {
        self.folders.push(programs.into());
        let Some(prefix) = programs.parent().filter(|_| programs.ends_with("bin")) else { return };
        let marked = MARKED.iter().filter(|(mark, _)| prefix.join(mark).exists());
        let parts = PARTS.iter().chain(marked.flat_map(|(_, parts)| *parts));
        self.folders.extend(parts.map(|part| prefix.join(part)));
    }
}
