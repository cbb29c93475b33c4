//! What a harness file opens to its sandbox: the policy, variables and MCP servers.

use std::collections::BTreeMap;

use harness_model::Env;
use harness_model::agent::McpServer;
use harness_model::policy::Policy;
use url::Url;

use super::file::{HarnessFile, Mcp, Text};
use super::plain_name;
use crate::yaml::Located;
use crate::{Config, Diagnostic, Diagnostics, policy};

/// Variables that the sandbox sets itself, or that change how every program starts.
const RESERVED: [&str; 8] =
    ["BASH_ENV", "ENV", "HOME", "LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "SHELL", "TMPDIR"];

/// Faults that only the host's variables could mend.
const UNSET: [&str; 2] = ["missing-variable", "missing-credential"];

pub(super) struct Access {
    pub policy: Policy,
    pub env: BTreeMap<String, String>,
    pub mcp: BTreeMap<String, McpServer>,
}

/// With no `host`, variables are left as they are written. With hooks, so are the sandbox's.
pub(super) fn read(
    config: &Config,
    keys: &HarnessFile,
    host: Option<&Env>,
    has_hooks: bool,
    problems: &mut Diagnostics,
) -> Access {
    let (profiles, providers) = (&keys.openshell.profiles, &keys.providers);
    let blank = Env::default();
    let policy =
        policy::resolve(config, host.unwrap_or(&blank), keys.policy.as_ref(), profiles, providers);
    let policy = policy.unwrap_or_else(|found| {
        problems.extend(
            found.into_iter().filter(|problem| host.is_some() || !UNSET.contains(&problem.code())),
        );
        Policy::default()
    });
    let mut reader = Reader { config, policy, host: host.filter(|_| !has_hooks), problems };
    let env = reader.variables(&keys.env.sandbox);
    reader.host = host;
    let mcp =
        keys.mcp.iter().map(|(name, keys)| (name.clone(), reader.server(name, keys))).collect();
    Access { policy: reader.policy, env, mcp }
}

struct Reader<'a> {
    config: &'a Config,
    policy: Policy,
    host: Option<&'a Env>,
    problems: &'a mut Diagnostics,
}

impl Reader<'_> {
    fn variables(&mut self, written: &BTreeMap<String, Text>) -> BTreeMap<String, String> {
        let entries = written.iter().map(|(name, text)| {
            if !is_settable(name) {
                let problem =
                    text.error("invalid-name", format!("the variable `{name}` cannot be set"));
                self.problems.push(problem.help("use a name that the sandbox does not set itself"));
            }
            (name.clone(), self.expand(text, None))
        });
        entries.collect()
    }

    fn server(&mut self, name: &str, keys: &Located<Mcp>) -> McpServer {
        self.problems.take(plain_name(name, &keys.place));
        let remote = keys.url.is_some() || !keys.headers.is_empty();
        let local = keys.command.is_some() || !keys.args.is_empty() || !keys.env.is_empty();
        if remote == local || keys.url.is_some() == keys.command.is_some() {
            let problem = keys.error("invalid-value", "a server is either reached or started");
            self.problems
                .push(problem.help("give `url` and `headers`, or `command`, `args` and `env`"));
        }
        let url = keys.url.as_ref().and_then(|text| self.address(text));
        url.iter().for_each(|url| policy::open_url(&mut self.policy, &format!("mcp-{name}"), url));
        let headers =
            keys.headers.iter().map(|(name, text)| (name.clone(), self.expand(text, url.as_ref())));
        McpServer {
            headers: headers.collect(),
            url: url.map(String::from),
            command: keys.command.clone(),
            args: keys.args.clone(),
            env: self.variables(&keys.env),
        }
    }

    fn address(&mut self, text: &Text) -> Option<Url> {
        self.problems.take(text.place.require_trust("add an endpoint"))?;
        let address = self.expand(text, None);
        if address.contains("${") {
            return None;
        }
        self.problems.take(crate::remote::secure_url(&address, &text.place))
    }

    /// Replaces each `${NAME}`. A credential becomes a placeholder, as does anything for `server`.
    fn expand(&mut self, text: &Text, server: Option<&Url>) -> String {
        let (mut done, mut rest) = (String::new(), text.as_str());
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after.split_once('}').unwrap_or(("", ""));
            let optional = name.strip_suffix(":-");
            let value = match self.lookup(optional.unwrap_or(name), text, server) {
                Err(unset) if optional.is_some() && unset.code() == UNSET[0] => {
                    Ok(Some(String::new()))
                }
                value => value,
            };
            done += before;
            done += &self.problems.take(value).flatten().unwrap_or_else(|| format!("${{{name}}}"));
            rest = after;
        }
        done + rest
    }

    fn lookup(
        &mut self,
        name: &str,
        text: &Text,
        server: Option<&Url>,
    ) -> Result<Option<String>, Diagnostic> {
        if !is_variable(name) {
            return Err(text
                .error("invalid-value", "`${` names no variable")
                .help("write ${NAME}"));
        }
        text.place.require_trust("read a variable")?;
        if harness_model::env::is_never_read(name) {
            let problem = text.error("invalid-value", format!("{name} is never passed on"));
            return Err(problem.help("give the agent a credential of its own"));
        }
        let Some(host) = self.host else { return Ok(None) };
        let value = host.exact(name).ok_or_else(|| {
            text.error(UNSET[0], format!("{name} is not set")).help("set it, if only to nothing")
        })?;
        let placeholder = policy::placeholder(&mut self.policy, host, name, server);
        let is_key = |key: &String| host.get(key) == Some(value.trim());
        if placeholder.is_none() && crate::inference::key_variables(self.config).iter().any(is_key)
        {
            return Ok(Some(harness_model::inference::PLACEHOLDER_KEY.to_owned()));
        }
        Ok(Some(placeholder.unwrap_or_else(|| policy::shield(&mut self.policy, host, value))))
    }
}

pub fn is_settable(name: &str) -> bool {
    is_variable(name) && !RESERVED.contains(&name) && !name.starts_with("HARNESS_")
}

pub(crate) fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
