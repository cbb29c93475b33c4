//! A policy file.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use harness_model::network::NetworkRule;
use harness_model::policy::{Limits, Policy};
use serde::Deserialize;

use super::endpoint::{self, EndpointKeys};
use super::unenforceable;
use crate::yaml::{self, Located, Node, Value};
use crate::{Config, Diagnostic, Diagnostics, File, Trust};

const MAX_PATHS: usize = 256;
const MAX_PATH_BYTES: usize = 4096;

#[derive(Deserialize, schemars::JsonSchema)]
pub(crate) struct PolicyKeys {
    version: Located<u32>,
    filesystem_policy: Option<Located<Filesystem>>,
    #[serde(default)]
    landlock: Landlock,
    #[serde(default)]
    process: Process,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    network_policies: BTreeMap<String, Located<Entry>>,
    network_middlewares: Option<Node>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Filesystem {
    read_only: Vec<Located<String>>,
    read_write: Vec<Located<String>>,
    include_workdir: bool,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Landlock {
    compatibility: Compatibility,
}

#[derive(Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Compatibility {
    #[default]
    BestEffort,
    HardRequirement,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
struct Process {
    run_as_user: Option<Located<String>>,
    run_as_group: Option<Located<String>>,
    binaries: Option<Vec<Node>>,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Entry {
    name: Option<String>,
    endpoints: Vec<Located<EndpointKeys>>,
    binaries: Option<Located<Vec<Node>>>,
}

pub(super) fn default() -> Result<Policy, Diagnostics> {
    let file = Config::stock().file("policies/default.yaml");
    read(&file.ok_or_else(|| Diagnostic::error("not-found", "this build has no default policy"))?)
}

pub(super) fn read(file: &File) -> Result<Policy, Diagnostics> {
    let keys: PolicyKeys = yaml::parse(file)?;
    let mut problems = Diagnostics::default();
    if *keys.version != 1 {
        problems.push(
            keys.version.error("version", "this version is not known").help("write `version: 1`"),
        );
    }
    let mut policy = match &keys.filesystem_policy {
        Some(filesystem) => paths(filesystem, &mut problems)?,
        None => default()?,
    };
    policy.paths_required = keys.landlock.compatibility == Compatibility::HardRequirement
        && keys.filesystem_policy.is_some();
    policy.limits = keys.limits;
    let Process { run_as_user, run_as_group, binaries } = &keys.process;
    for identity in run_as_user.iter().chain(run_as_group).filter(|name| name.value != "sandbox") {
        let help = "write `sandbox`: the command runs as whoever starts it, with no capabilities";
        problems.push(unenforceable(identity, "a chosen user or group", help));
    }
    policy.binaries = binaries.as_ref().map(|programs| {
        programs
            .iter()
            .filter_map(|node| Some(problems.take(endpoint::program(node))?.value))
            .collect()
    });
    if let Some(filters) = &keys.network_middlewares
        && !matches!(&filters.value, Value::List(list) if list.is_empty())
        && !matches!(&filters.value, Value::Map(map) if map.is_empty())
    {
        problems.push(unenforceable(
            filters,
            "`network_middlewares`",
            "use `rules` and `deny_rules`",
        ));
    }
    for (key, entry) in &keys.network_policies {
        problems.take(entry.place.require_trust("add an endpoint"));
        if entry.endpoints.is_empty() {
            problems.push(
                entry.error("empty", format!("`{key}` has no endpoints")).help("remove the entry"),
            );
        }
        policy.network.push(NetworkRule {
            name: entry.name.as_ref().unwrap_or(key).clone(),
            endpoints: entry
                .endpoints
                .iter()
                .filter_map(|keys| problems.take(endpoint::read(keys)))
                .collect(),
            binaries: endpoint::binaries(entry.binaries.as_ref(), &mut problems),
            ..NetworkRule::default()
        });
    }
    problems.or(policy)
}

fn paths(keys: &Located<Filesystem>, problems: &mut Diagnostics) -> Result<Policy, Diagnostics> {
    if keys.read_only.len() + keys.read_write.len() > MAX_PATHS {
        problems.push(keys.error("too-large", format!("a policy lists at most {MAX_PATHS} paths")));
    }
    // An untrusted file may ask for no more than every command gets anyway.
    let usual = match keys.place.file.trust() {
        Trust::Trusted => Policy::default(),
        Trust::Untrusted => default()?,
    };
    let mut check = |texts: &[Located<String>], writable: bool| -> Vec<PathBuf> {
        let readable = if writable { &[][..] } else { &usual.read_only };
        let usual: Vec<_> = usual.read_write.iter().chain(readable).collect();
        texts.iter().filter_map(|text| problems.take(path(text, writable, &usual))).collect()
    };
    Ok(Policy {
        read_only: check(&keys.read_only, false),
        read_write: check(&keys.read_write, true),
        include_workdir: keys.include_workdir,
        ..Policy::default()
    })
}

fn path(text: &Located<String>, writable: bool, usual: &[&PathBuf]) -> Result<PathBuf, Diagnostic> {
    let path: PathBuf = Path::new(text.trim()).components().collect();
    let invalid = |message: &str| Err(text.error("invalid-path", message));
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return invalid("a path must be absolute, and hold no `..`");
    }
    if text.len() > MAX_PATH_BYTES || text.contains('\0') {
        return invalid("a path is at most 4096 bytes long, and holds no NUL");
    }
    if writable && path.parent().is_none() {
        return invalid("`/` cannot be writable; list the folders that the command writes");
    }
    if !usual.contains(&&path) {
        text.place.require_trust("open a path of this machine")?;
    }
    Ok(path)
}
