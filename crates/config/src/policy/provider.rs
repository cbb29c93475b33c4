//! A profile describes a service, and a provider supplies its credentials.

use std::collections::BTreeMap;

use harness_model::network::{Audience, Credential, Endpoint, NetworkRule};
use harness_model::{Env, Secret};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::endpoint::{self, EndpointKeys};
use super::unenforceable;
use crate::variables::substitute;
use crate::yaml::{self, Located, Node};
use crate::{Diagnostic, Diagnostics, File, registries, tokens};

#[derive(Deserialize, schemars::JsonSchema)]
pub(crate) struct Provider {
    name: Located<String>,
    #[serde(rename = "type")]
    pub profile: Located<String>,
    #[serde(default)]
    credentials: BTreeMap<String, Located<String>>,
    #[serde(default)]
    config: BTreeMap<String, Located<String>>,
}

impl Provider {
    pub(super) fn read(file: &File) -> Result<Self, Diagnostics> {
        let provider: Self = yaml::parse(file)?;
        let mut problems = Diagnostics::default();
        problems.take(check_name(&provider.name));
        problems.take(check_name(&provider.profile));
        for (variable, value) in provider.credentials.iter().chain(&provider.config) {
            problems.take(check_variable(variable, value));
        }
        problems.or(provider)
    }
}

fn check_name(name: &Located<String>) -> Result<(), Diagnostic> {
    let plain =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    plain.then_some(()).ok_or_else(|| {
        name.error("invalid-name", format!("`{}` cannot be a name", name.value))
            .help("use ASCII letters, digits, `_` and `-`")
    })
}

fn check_variable<T>(name: &str, at: &Located<T>) -> Result<(), Diagnostic> {
    let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    plain
        .then_some(())
        .ok_or_else(|| at.error("invalid-name", format!("`{name}` cannot be a variable's name")))
}

#[derive(Deserialize, schemars::JsonSchema)]
pub(crate) struct ProfileKeys {
    id: Located<String>,
    category: Option<Category>,
    #[serde(default)]
    endpoints: Vec<Located<EndpointKeys>>,
    binaries: Option<Located<Vec<Node>>>,
    #[serde(default)]
    credentials: Vec<Located<CredentialKeys>>,
    #[serde(default)]
    discovery: Discovery,
    #[serde(rename = "display_name")]
    _display_name: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(rename = "inference_capable")]
    _inference_capable: Option<bool>,
    #[serde(rename = "annotations")]
    #[schemars(with = "Option<serde_json::Value>")]
    _annotations: Option<IgnoredAny>,
}

#[derive(PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Category {
    Inference,
    Agent,
    SourceControl,
    Messaging,
    Data,
    Knowledge,
    Other,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct Discovery {
    /// Those that are taken from the host's variables, if a provider does not give them.
    credentials: Vec<String>,
    package_registries: bool,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct CredentialKeys {
    name: String,
    env_vars: Vec<Located<String>>,
    required: bool,
    auth_style: Option<Located<String>>,
    header_name: Option<String>,
    query_param: Option<Located<String>>,
    path_template: Option<Located<String>>,
    refresh: Option<Node>,
    token_grant: Option<Node>,
    #[serde(rename = "description")]
    _description: Option<String>,
}

impl CredentialKeys {
    fn check(&self, problems: &mut Diagnostics) {
        let in_header =
            |style: &&Located<String>| ["bearer", "basic", "header"].contains(&style.as_str());
        let elsewhere = self.auth_style.iter().filter(|style| !in_header(style));
        for key in elsewhere
            .chain(&self.query_param)
            .chain(&self.path_template)
            .filter(|key| !key.is_empty())
        {
            problems.push(unenforceable(
                key,
                "a credential outside a header",
                "use `auth_style` bearer, basic or header",
            ));
        }
        for key in self.refresh.iter().chain(&self.token_grant) {
            problems.push(unenforceable(
                key,
                "renewing a credential",
                "pass a token that outlasts the run",
            ));
        }
        for variable in &self.env_vars {
            problems.take(check_variable(variable, variable));
        }
    }
}

pub(super) struct Profile {
    keys: ProfileKeys,
    rule: NetworkRule,
}

impl Profile {
    pub(super) fn read(node: &Node) -> Result<Self, Diagnostics> {
        let keys: ProfileKeys = node.to()?;
        let mut problems = Diagnostics::default();
        problems.take(check_name(&keys.id));
        keys.credentials.iter().for_each(|credential| credential.check(&mut problems));
        let rule = NetworkRule {
            name: keys.id.value.clone(),
            endpoints: keys
                .endpoints
                .iter()
                .filter_map(|keys| problems.take(endpoint::read(keys)))
                .collect(),
            binaries: endpoint::binaries(keys.binaries.as_ref(), &mut problems),
            ..NetworkRule::default()
        };
        problems.or(Self { keys, rule })
    }

    /// The rule that opens its endpoints, with a placeholder for each credential.
    pub(super) fn open(
        mut self,
        provider: Option<&Provider>,
        env: &Env,
    ) -> Result<NetworkRule, Diagnostics> {
        self.keys.id.place.require_trust("add an endpoint")?;
        let mut problems = Diagnostics::default();
        let mut given = BTreeMap::new();
        if let Some(provider) = provider {
            provider.name.place.require_trust("add an endpoint")?;
            self.rule.name = provider.name.value.clone();
            for (variable, text) in &provider.credentials {
                let value = problems.take(expand(text, env)).filter(|value| !value.is_empty());
                given.extend(value.map(|value| (variable.as_str(), value)));
            }
        }
        for keys in std::mem::take(&mut self.keys.credentials) {
            let mut variables: Vec<&str> = keys.env_vars.iter().map(|name| name.as_str()).collect();
            let discover =
                provider.is_none() || self.keys.discovery.credentials.contains(&keys.name);
            let found = || {
                variables
                    .iter()
                    .find_map(|name| env.get(name))
                    .filter(|_| discover)
                    .map(String::from)
            };
            let supplied =
                variables.iter().chain([&keys.name.as_str()]).find_map(|&name| given.remove(name));
            let value = supplied.or_else(found);
            if variables.is_empty() {
                variables.push(&keys.name);
            }
            match value {
                Some(value) => {
                    self.add_credential(&variables, &value, keys.header_name.as_deref(), env)
                }
                None if keys.required => problems.push(
                    keys.error(
                        "missing-credential",
                        format!("the credential `{}` has no value", keys.name),
                    )
                    .help(format!("give {} in a provider's `credentials`", variables[0])),
                ),
                None => {}
            }
        }
        for (variable, value) in given {
            self.add_credential(&[variable], &value, None, env);
        }
        if !self.rule.credentials.is_empty() {
            let opaque = self
                .keys
                .endpoints
                .iter()
                .zip(&self.rule.endpoints)
                .filter(|(_, it)| it.inspection.is_none());
            problems.extend(opaque.filter(|(keys, _)| !keys.allow_uninspected_credentials).map(|(keys, _)| {
                let help = "write `protocol: rest`, or `allow_uninspected_credentials: true` to tunnel without them";
                unenforceable(keys, "swapping credentials in an opaque tunnel", help)
            }));
        }
        for (variable, text) in provider.iter().flat_map(|provider| &provider.config) {
            let value = problems.take(expand(text, env)).unwrap_or_default();
            let value = tokens::shield_into(&mut self.rule.credentials, env, &value);
            self.rule.variables.push((variable.clone(), value));
        }
        if self.keys.discovery.package_registries {
            registries::discover(&mut self.rule, env);
        }
        problems.or(self.rule)
    }

    fn add_credential(&mut self, variables: &[&str], value: &str, header: Option<&str>, env: &Env) {
        let audience = self.rule.endpoints.iter().flat_map(audience).collect();
        let mut credential = Credential::new(variables[0], Secret::new(value), audience);
        credential.header = header.map(str::to_ascii_lowercase);
        credential.read_only = self.keys.category == Some(Category::SourceControl);
        tokens::confine(&mut credential, variables, env);
        self.rule
            .variables
            .extend(variables.iter().map(|&name| (name.into(), credential.placeholder.clone())));
        self.rule.credentials.push(credential);
    }
}

fn audience(endpoint: &Endpoint) -> impl Iterator<Item = Audience> {
    let path = endpoint.inspection.as_ref().and_then(|inspection| inspection.path.as_ref());
    endpoint.ports.iter().map(move |&port| Audience {
        host: endpoint.host.clone(),
        port,
        path: path.cloned(),
    })
}

fn expand(text: &Located<String>, env: &Env) -> Result<String, Diagnostic> {
    substitute(env, text.trim()).map_err(|name| {
        text.error("missing-variable", format!("the variable {name} is not set"))
            .help("set it, or leave this provider out")
    })
}
