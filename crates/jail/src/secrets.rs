//! The files in shared folders that may hold a password: the system's, and every tool's settings.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use harness_model::Env;
use harness_sandbox::Hidden;
use nix::unistd::{AccessFlags, access};

use crate::layout::{KnownPaths, Secret, expand};

/// Policies share /etc whole, and root reads these with no capability.
const SYSTEM: [&str; 11] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/gitlab-runner",
    "/etc/environment",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
];

/// Where a system's packages install tools, and the variables that name such a folder.
const SYSTEM_PREFIXES: [&str; 5] =
    ["/", "/usr", "/usr/local", "/usr/share/maven", "/usr/share/gradle"];
const PREFIX_VARIABLES: [&str; 7] = [
    "NPM_CONFIG_PREFIX",
    "npm_config_prefix",
    "PREFIX",
    "MAVEN_HOME",
    "M2_HOME",
    "GRADLE_HOME",
    "GRADLE_USER_HOME",
];
/// Below any folder that a tool is installed in.
#[rustfmt::skip]
const IN_PREFIX: &[&str] = &[
    "etc/npmrc", NPM_BUILT_IN, "etc/yarnrc", "etc/gemrc", "etc/gitconfig", "etc/pip.conf", "pip.conf",
    "etc/uv/uv.toml", ".condarc", "etc/maven/settings.xml", "conf/settings.xml",
    "gradle.properties", "init.gradle", "init.d/*.gradle", "init.d/*.kts",
];
const NPM_BUILT_IN: &str = "lib/node_modules/npm/npmrc";
/// Below each of the XDG folders.
#[rustfmt::skip]
const IN_CONFIG: &[&str] = &[
    "pip/pip.conf", "uv/uv.toml", "pypoetry/auth.toml", "pypoetry/config.toml", "pnpm/rc",
    "git/config", "git/credentials", "go/env",
];
/// A variable, and the settings below the path that it holds. An empty name is that path itself.
#[rustfmt::skip]
const BY_VARIABLE: &[(&str, &[&str])] = &[
    ("HOME", &[
        ".npmrc", ".yarnrc", ".yarnrc.yml", ".pip/pip.conf", ".pypirc", ".netrc", ".gitconfig",
        ".git-credentials", ".cargo/config.toml", ".cargo/config", ".m2/settings.xml",
        ".m2/settings-security.xml", ".gradle/gradle.properties", ".gradle/init.gradle",
        ".gradle/init.d/*", ".bundle/config", ".gemrc", ".gem/credentials",
    ]),
    ("CARGO_HOME", &["config.toml", "config"]),
    ("MAVEN_CONFIG", &["settings.xml", "settings-security.xml"]),
    ("BUNDLE_APP_CONFIG", &["config"]), ("BUNDLE_USER_HOME", &["config"]),
    ("NPM_CONFIG_GLOBALCONFIG", &[""]), ("npm_config_globalconfig", &[""]),
    ("NPM_CONFIG_USERCONFIG", &[""]), ("npm_config_userconfig", &[""]),
    ("PIP_CONFIG_FILE", &[""]), ("UV_CONFIG_FILE", &[""]), ("NETRC", &[""]), ("GOENV", &[""]),
    ("GIT_CONFIG_SYSTEM", &[""]), ("GIT_CONFIG_GLOBAL", &[""]),
    ("BUNDLE_CONFIG", &[""]), ("BUNDLE_USER_CONFIG", &[""]), ("GEMRC", &[""]),
];
/// Yarn's place for root's settings.
const OTHERS: [&str; 2] = ["/usr/local/share/.yarnrc", "/usr/local/share/.npmrc"];

/// Maven stops at a file that is empty.
pub(crate) const BLANK_XML: &str = "<settings/>\n";

/// Each that this user can read, whether or not it is shared. Settings read as empty, and
/// `blank_xml` is a file that holds `BLANK_XML`.
pub(crate) fn find(
    host: &Env,
    installed: &BTreeSet<PathBuf>,
    blank_xml: &Path,
    known: &KnownPaths,
) -> Vec<Secret> {
    let is_readable = |path: &PathBuf| access(path, AccessFlags::R_OK).is_ok();
    let cargo = host.get("CARGO_HOME").map(PathBuf::from);
    let cargo =
        cargo.into_iter().chain(host.get("HOME").map(|home| Path::new(home).join(".cargo")));
    let cargo = cargo.flat_map(|home| ["credentials.toml", "credentials"].map(|it| home.join(it)));
    let secrets = SYSTEM.into_iter().map(PathBuf::from).chain(cargo).filter(is_readable);
    let secrets = secrets.map(|path| Secret {
        file: Hidden { path: known.resolved(&path), shown: None },
        is_sought: false,
    });
    let mut installed = of_installations(host, installed);
    installed.retain(is_readable);
    let sought = Vec::from_iter(installed.iter().map(|path| known.resolved(path)));
    let settings = settings(host, installed).into_iter().filter(is_readable);
    let settings = settings.filter(|path| path.is_file()).map(|path| {
        let is_xml = path.extension().is_some_and(|ending| ending == "xml");
        let shown = if is_xml { blank_xml } else { Path::new("/dev/null") };
        let file = Hidden { path: known.resolved(&path), shown: Some(shown.into()) };
        Secret { is_sought: sought.contains(&file.path), file }
    });
    let mut all: Vec<Secret> = secrets.chain(settings).collect();
    all.sort();
    all.dedup_by(|later, first| later.file.path == first.file.path);
    all
}

fn of_installations(host: &Env, installed: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let named = PREFIX_VARIABLES.iter().filter_map(|name| host.get(name)).chain(SYSTEM_PREFIXES);
    let prefixes: BTreeSet<&Path> =
        named.map(Path::new).chain(installed.iter().map(PathBuf::as_path)).collect();
    let below = |prefix| IN_PREFIX.iter().flat_map(move |name| expand(prefix, name));
    prefixes.into_iter().flat_map(below).collect()
}

/// `files` and the rest.
fn settings(host: &Env, mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    files.extend(OTHERS.map(PathBuf::from));
    let mut add = |folder: &Path, names: &[&str]| {
        files.extend(names.iter().flat_map(|name| expand(folder, name)));
    };
    let in_home = host.get("HOME").map(|home| format!("{home}/.config"));
    let lists = [host.get("XDG_CONFIG_DIRS"), host.get("XDG_CONFIG_HOME"), in_home.as_deref()];
    for folder in lists.into_iter().flatten().flat_map(|list| list.split(':')).chain(["/etc/xdg"]) {
        add(Path::new(folder), IN_CONFIG);
    }
    for (variable, names) in BY_VARIABLE {
        host.get(variable).into_iter().for_each(|path| add(Path::new(path), names));
    }
    // One of npm's files may say where another is.
    let of_npm =
        files.iter().filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b"npmrc"));
    let texts: Vec<String> = of_npm.filter_map(|path| fs::read_to_string(path).ok()).collect();
    for (key, value) in
        texts.iter().flat_map(|text| text.lines()).filter_map(|it| it.split_once('='))
    {
        let value = Path::new(value.trim().trim_matches(['"', '\'']));
        match key.trim_start_matches('\u{feff}').trim() {
            "prefix" => files.push(value.join("etc/npmrc")),
            "globalconfig" | "userconfig" => files.push(value.into()),
            _ => {}
        }
    }
    files.retain(|path| path.is_absolute());
    files
}
