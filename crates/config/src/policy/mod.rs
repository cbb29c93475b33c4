//! Policy, profile and provider files to a `Policy`.

mod endpoint;
mod file;
mod provider;
mod rule;

use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use harness_model::Env;
use harness_model::network::{
    Allow, Authority, Endpoint, Glob, HostPattern, Inspection, Matcher, NetworkRule, PatternError,
    Protocol,
};
use harness_model::policy::Policy;
use url::Url;

pub(crate) use self::file::PolicyKeys;
use self::provider::Profile;
pub(crate) use self::provider::{ProfileKeys, Provider};
pub use crate::tokens::{placeholder, shield, withhold};
use crate::yaml::{Located, Node};
use crate::{Config, Diagnostic, Diagnostics, File, inference};

/// What a harness file names: paths in the configuration, or for a provider its bare name.
pub fn resolve(
    config: &Config,
    env: &Env,
    policy: Option<&Located<String>>,
    profiles: &[Located<String>],
    providers: &[Located<String>],
) -> Result<Policy, Diagnostics> {
    let mut problems = Diagnostics::default();
    let read = |path: &Located<String>| {
        let policy = read_once(config, &find(config, "policies", path)?)?;
        if !policy.network.is_empty() {
            path.place.require_trust("add an endpoint")?;
        }
        Ok(policy)
    };
    let mut policy = problems.take(policy.map_or_else(file::default, read)).unwrap_or_default();
    let listed = profiles.iter().filter_map(|path| problems.take(find(config, "profiles", path)));
    let listed: Vec<File> = listed.collect();
    for name in providers {
        let open = || {
            let provider = Provider::read(&find(config, "providers", name)?)?;
            let profile = profile_of(config, &listed, &provider)?;
            // In a run, the gateway is the only way to a model.
            if profile.is_inference() {
                return Ok(None);
            }
            name.place.require_trust("add an endpoint")?;
            Profile::read(&profile)?.open(Some(&provider), env).map(Some)
        };
        policy.network.extend(problems.take(open()).flatten());
    }
    withhold(&mut policy, env, &inference::key_variables(config));
    problems.or(policy)
}

fn read_once(config: &Config, file: &File) -> Result<Policy, Diagnostics> {
    let mut read = config.policies.lock().unwrap_or_else(PoisonError::into_inner);
    match read.entry([file.label(), file.path()].map(String::from)) {
        Entry::Occupied(known) => Ok(known.get().clone()),
        Entry::Vacant(place) => Ok(place.insert(file::read(file)?).clone()),
    }
}

/// What `harness sandbox` names: files, or the bare names of stock ones. Every profile is opened.
pub fn for_sandbox(
    env: &Env,
    policy: Option<&Path>,
    profiles: &[PathBuf],
    providers: &[PathBuf],
) -> Result<Policy, Diagnostics> {
    let config = Config::stock();
    let file = |folder: &str, path: &Path| {
        let stock = || config.file(&format!("{folder}/{}.yaml", path.display()));
        (!path.is_file()).then(stock).flatten().unwrap_or_else(|| File::read(path))
    };
    let mut problems = Diagnostics::default();
    let policy = policy.map_or_else(file::default, |path| file::read(&file("policies", path)));
    let mut policy = problems.take(policy).unwrap_or_default();
    let listed: Vec<File> = profiles.iter().map(|path| file("profiles", path)).collect();
    let mut opened = Vec::new();
    for path in providers {
        let mut open = || {
            let provider = Provider::read(&file("providers", path))?;
            let profile = profile_of(&config, &listed, &provider)?;
            opened.push(profile.place.file.label().to_owned());
            Profile::read(&profile)?.open(Some(&provider), env)
        };
        policy.network.extend(problems.take(open()));
    }
    for file in listed.iter().filter(|file| !opened.iter().any(|label| label == file.label())) {
        let open = || Profile::read(&Node::parse(file)?)?.open(None, env);
        policy.network.extend(problems.take(open()));
    }
    problems.or(policy)
}

/// Checks every policy, profile and provider, with no need for the variables that they name.
pub fn validate(config: &Config) -> Diagnostics {
    let mut problems = Diagnostics::default();
    for file in yaml_files(config, "policies") {
        problems.take(read_once(config, &file));
    }
    for file in yaml_files(config, "profiles") {
        problems.take(Node::parse(&file).and_then(|node| Profile::read(&node)));
    }
    for file in yaml_files(config, "providers") {
        problems
            .take(Provider::read(&file).and_then(|provider| profile_of(config, &[], &provider)));
    }
    problems
}

/// Lets any program use an MCP server at `url`.
pub fn open_url(policy: &mut Policy, name: &str, url: &Url) {
    let rule = || {
        let Authority { host, port } = Authority::of(url)?;
        let path = Glob::path(&Glob::escape(url.path())).ok()?;
        let method = Glob::text("{GET,POST,DELETE}").ok()?;
        let allow = Allow::Rules(vec![Matcher::Http { method, path, query: Vec::new() }]);
        let endpoint = Endpoint::inspected(
            HostPattern::Exact(host),
            port,
            Inspection::new(Protocol::Rest, allow),
        );
        Some(NetworkRule { name: name.into(), endpoints: vec![endpoint], ..NetworkRule::default() })
    };
    policy.network.extend(rule());
}

fn yaml_files(config: &Config, folder: &str) -> Vec<File> {
    let mut files = config.files_in(folder);
    // The folders below hold model providers and prices, in formats of their own.
    files.retain(|file| {
        !["providers/models/", "providers/prices/"].iter().any(|it| file.path().starts_with(it))
    });
    files.retain(|file| file.path().ends_with(".yaml") || file.path().ends_with(".yml"));
    files
}

/// A file by its path, its stem or its `name`.
fn find(config: &Config, folder: &str, name: &Located<String>) -> Result<File, Diagnostics> {
    let by_path =
        config.file(name).or_else(|| config.file(&format!("{folder}/{}.yaml", name.value)));
    let declares = |file: &File| Node::parse(file).is_ok_and(|node| node.says("name", name));
    by_path.or_else(|| yaml_files(config, folder).into_iter().find(declares)).ok_or_else(|| {
        let files = yaml_files(config, folder);
        let spelling = if name.contains('/') { File::path } else { File::stem };
        let problem = name.error("not-found", format!("there is no `{}` in {folder}/", name.value));
        problem.suggest(name, files.iter().map(spelling)).into()
    })
}

/// The profile whose `id` is the provider's `type`: a listed one, or else any in `profiles/`.
fn profile_of(config: &Config, listed: &[File], provider: &Provider) -> Result<Node, Diagnostics> {
    let id = &provider.profile;
    let namesake = config.file(&format!("profiles/{}.yaml", id.value));
    for file in listed.iter().chain(&namesake) {
        let node = Node::parse(file)?;
        if node.says("id", id) {
            return Ok(node);
        }
    }
    let files = yaml_files(config, "profiles");
    let found =
        files.iter().filter_map(|file| Node::parse(file).ok()).find(|node| node.says("id", id));
    found.ok_or_else(|| {
        let problem = id.error("not-found", format!("no profile has the id `{}`", id.value));
        problem.suggest(id, files.iter().chain(listed).map(File::stem)).into()
    })
}

impl Node {
    fn says(&self, key: &str, text: &str) -> bool {
        self.get(key).is_some_and(|value| value.to::<String>().is_ok_and(|value| value == text))
    }

    fn is_inference(&self) -> bool {
        self.says("category", "inference") || self.says("inference_capable", "true")
    }
}

/// A key of the format that we know, and cannot honour.
fn unenforceable<T>(at: &Located<T>, what: &str, help: &str) -> Diagnostic {
    at.error("unenforceable", format!("{what} cannot be enforced")).help(help)
}

fn pattern<T>(
    text: &Located<String>,
    parse: impl FnOnce(&str) -> Result<T, PatternError>,
) -> Result<T, Diagnostic> {
    parse(text.trim()).map_err(|error| text.error("invalid-pattern", error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layer, Trust, yaml};

    const ENDPOINT: &str = "endpoints: [{host: a.test, port: 443, protocol: rest, access: full}]";

    /// Resolves what a harness file names, with `files` beside it in a repository.
    fn load(trust: Trust, names: &str, files: &[(&str, &str)]) -> Result<Policy, Diagnostics> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Names {
            policy: Option<Located<String>>,
            providers: Vec<Located<String>>,
        }
        let files =
            files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec().into()));
        let config = Config::new([Layer::from_files(".harness", files.collect(), trust)]);
        let names: Names = yaml::parse(&File::from_text("a.yaml", names, trust))?;
        resolve(
            &config,
            &Env::from_iter([("KEY", "value")]),
            names.policy.as_ref(),
            &[],
            &names.providers,
        )
    }

    #[test]
    fn an_untrusted_repository_adds_no_endpoint_and_reads_no_host_file_or_variable() {
        let network = format!("version: 1\nnetwork_policies: {{a: {{{ENDPOINT}}}}}");
        let profile = format!("id: package-registries\n{ENDPOINT}");
        for (names, path, text) in [
            ("policy: p.yaml", "p.yaml", network.as_str()),
            ("policy: p.yaml", "p.yaml", "version: 1\nfilesystem_policy: {read_only: [/home]}"),
            ("policy: p.yaml", "p.yaml", "version: 1\nfilesystem_policy: {read_write: [/etc]}"),
            ("providers: [package-registries]", "profiles/package-registries.yaml", &profile),
            (
                "providers: [a]",
                "providers/b.yml",
                "{name: a, type: github-ro, config: {A: '${KEY}'}}",
            ),
            ("providers: [github-ro]", "unused", ""),
        ] {
            load(Trust::Trusted, names, &[(path, text)]).unwrap();
            let problems = load(Trust::Untrusted, names, &[(path, text)]).unwrap_err();
            assert!(problems.iter().all(|problem| problem.code() == "untrusted"), "{problems}");
        }
        let narrower =
            "version: 1\nfilesystem_policy: {read_only: [/usr]}\nprocess: {binaries: [sh]}";
        load(Trust::Untrusted, "policy: p.yaml", &[("p.yaml", narrower)]).unwrap();
    }

    #[test]
    fn a_provider_opens_no_way_around_the_gateway() {
        let profile = format!("id: llm\ncategory: inference\n{ENDPOINT}");
        let files = [
            ("profiles/any.yaml", profile.as_str()),
            ("providers/llm.yaml", "{name: llm, type: llm}"),
        ];
        assert!(load(Trust::Trusted, "providers: [llm]", &files).unwrap().network.is_empty());
    }

    #[test]
    fn the_key_of_a_users_own_model_provider_goes_nowhere() {
        let files = [(
            "providers/models/own.yaml",
            "{keys: [{variable: KEY}], endpoints: [{url: 'https://a.test', wires: [chat]}]}",
        )];
        let mut policy = load(Trust::Trusted, "{}", &files).unwrap();
        assert_eq!(shield(&mut policy, &Env::default(), "value"), "harness-placeholder-KEY-0");
        assert!(policy.network[0].credentials[0].audience.is_empty());
    }

    #[test]
    fn the_stock_files_are_valid() {
        let problems = validate(&Config::stock());
        assert!(problems.is_empty(), "{problems}");
    }
}
