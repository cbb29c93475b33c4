//! The hosts that a repository's lock files download from.

use std::collections::BTreeSet;

use harness_model::Env;
use harness_model::network::{AddressKind, Authority};
use harness_model::policy::Policy;
use url::Url;

use crate::tokens::is_forge;

/// Each file, and the keys that its download addresses follow. Funding links and the like do not.
pub const LOCK_FILES: [(&str, &[&str]); 13] = [
    ("package-lock.json", &["\"resolved\":"]),
    ("npm-shrinkwrap.json", &["\"resolved\":"]),
    ("yarn.lock", &["resolved "]),
    ("pnpm-lock.yaml", &["tarball:"]),
    ("Cargo.lock", &["source ="]),
    ("uv.lock", &["registry =", "url ="]),
    ("poetry.lock", &["url ="]),
    ("Pipfile.lock", &["\"url\":"]),
    ("Gemfile.lock", &["remote:"]),
    // These name no host, but show that their tool's default is needed.
    ("package.json", &[]),
    ("requirements.txt", &[]),
    ("pyproject.toml", &[]),
    ("setup.py", &[]),
];
const MAX_HOSTS: usize = 32;

/// If the policy has the `package-registries` profile, adds the hosts of the files that `read`
/// gives by name. They must be public, and not a forge.
pub fn add_lock_files(
    policy: &mut Policy,
    env: &Env,
    mut read: impl FnMut(&str) -> Option<Vec<u8>>,
) {
    let Some(rule) = policy.network.iter_mut().find(|rule| rule.takes_lock_files) else { return };
    let (mut hosts, mut present) = (BTreeSet::new(), Vec::new());
    for (name, keys) in LOCK_FILES {
        let Some(bytes) = read(name) else { continue };
        present.push(name);
        let text = String::from_utf8_lossy(&bytes);
        let values = keys.iter().flat_map(|key| text.split(key).skip(1));
        hosts.extend(values.flat_map(origins));
    }
    hosts.extend(
        super::defaults::ask(rule, env, &present).iter().flat_map(|address| origins(address)),
    );
    let public = |to: &Authority| match to.host.parse() {
        Ok(address) => AddressKind::of(address) == AddressKind::Public,
        Err(_) => to.host.contains('.') && !is_forge(env, &to.host),
    };
    let found = hosts
        .iter()
        .filter_map(|origin| Authority::of(&Url::parse(&format!("https://{origin}")).ok()?));
    for to in found.filter(public).take(MAX_HOSTS) {
        super::open(rule, to, None, true);
    }
}

/// The hosts of the address that `value` starts with.
fn origins(value: &str) -> Vec<String> {
    let address =
        value.trim_start_matches([' ', '"', '\'']).split(['"', '\'', ',', '}', '\r', '\n']).next();
    let address = address.unwrap_or_default();
    // Cargo names its default registry by the git index that it no longer reads.
    let default = address.strip_prefix("registry+https://github.com/rust-lang/");
    if let Some(site) = default.and_then(|name| name.strip_suffix("-index")) {
        return vec![format!("index.{site}"), format!("static.{site}")];
    }
    let rest = address.trim_start_matches("sparse+").strip_prefix("https://");
    rest.and_then(|rest| rest.split('/').next()).map(String::from).into_iter().collect()
}
