//! One entry of `rules` or `deny_rules`.

use std::collections::BTreeMap;

use harness_model::network::{Glob, Matcher, PatternError, Protocol};
use serde::Deserialize;

use super::pattern;
use crate::yaml::{Located, Node, Value};
use crate::{Diagnostic, Diagnostics};

const HTTP_METHODS: [&str; 8] = ["*", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const RARE_HTTP_METHODS: [&str; 10] = [
    "TRACE",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
];
const TOOL_CALL: &str = "tools/call";
const OTHER_MCP_METHODS: &str = "{initialize,ping,tools/list,completion/complete,logging/setLevel,\
    notifications/*,prompts/*,resources/*,tasks/*}";

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct RuleKeys {
    method: Option<Located<String>>,
    path: Option<Located<String>>,
    query: BTreeMap<String, Node>,
    operation_type: Option<Located<String>>,
    operation_name: Option<Located<String>>,
    fields: Vec<Located<String>>,
    tool: Option<Located<String>>,
}

type PathGlob = fn(&str) -> Result<Glob, PatternError>;

pub(super) fn allow(keys: &Located<RuleKeys>, protocol: Protocol) -> Result<Matcher, Diagnostics> {
    matcher(keys, protocol, Glob::path)
}

/// Many servers ignore the case of a path, so a deny rule does too.
pub(super) fn deny(keys: &Located<RuleKeys>, protocol: Protocol) -> Result<Matcher, Diagnostics> {
    matcher(keys, protocol, Glob::path_in_any_case)
}

fn matcher(
    keys: &Located<RuleKeys>,
    protocol: Protocol,
    path_glob: PathGlob,
) -> Result<Matcher, Diagnostics> {
    keys.only_those_of(protocol).map_err(|message| keys.error("unenforceable", message))?;
    let required = |key: &Option<Located<String>>, name: &str| {
        key.clone().ok_or_else(|| keys.error("missing-key", format!("this rule needs `{name}`")))
    };
    let text = |key: &Located<String>| pattern(key, Glob::text);
    Ok(match protocol {
        Protocol::Rest | Protocol::Websocket => {
            let method = required(&keys.method, "method")?;
            let method = match protocol {
                Protocol::Websocket => one_of(&method, &["*", "GET", "WEBSOCKET_TEXT"], &[])?,
                _ => one_of(&method, &HTTP_METHODS, &RARE_HTTP_METHODS)?,
            };
            let query = keys.query.iter().map(|(name, node)| Ok((name.clone(), values(node)?)));
            let query = query.collect::<Result<_, Diagnostics>>()?;
            Matcher::Http { method, path: path(&required(&keys.path, "path")?, path_glob)?, query }
        }
        Protocol::Graphql => {
            let kind = required(&keys.operation_type, "operation_type")?;
            Matcher::Graphql {
                operation_type: one_of(&kind, &["*", "query", "mutation", "subscription"], &[])?,
                name: keys.operation_name.as_ref().map(text).transpose()?,
                fields: keys.fields.iter().map(text).collect::<Result<_, _>>()?,
            }
        }
        Protocol::Mcp | Protocol::JsonRpc => {
            let implied = keys
                .tool
                .as_ref()
                .map(|tool| Located { value: TOOL_CALL.into(), place: tool.place.clone() });
            let method = required(&keys.method.clone().or(implied), "method")?;
            Matcher::Rpc { method: text(&method)?, tool: keys.tool.as_ref().map(text).transpose()? }
        }
    })
}

impl RuleKeys {
    fn only_those_of(&self, protocol: Protocol) -> Result<(), String> {
        let own: &[&str] = match protocol {
            Protocol::Rest | Protocol::Websocket => &["method", "path", "query"],
            Protocol::Graphql => &["operation_type", "operation_name", "fields"],
            Protocol::Mcp => &["method", "tool"],
            Protocol::JsonRpc => &["method"],
        };
        let written = [
            ("method", self.method.is_some()),
            ("path", self.path.is_some()),
            ("query", !self.query.is_empty()),
            ("operation_type", self.operation_type.is_some()),
            ("operation_name", self.operation_name.is_some()),
            ("fields", !self.fields.is_empty()),
            ("tool", self.tool.is_some()),
        ];
        match written.iter().find(|(key, written)| *written && !own.contains(key)) {
            Some((key, _)) => Err(format!(
                "`{key}` means nothing in this protocol, whose rules take: {}",
                own.join(", ")
            )),
            None => Ok(()),
        }
    }
}

/// A misspelt word in a deny rule would deny nothing.
fn one_of(word: &Located<String>, usual: &[&str], rare: &[&str]) -> Result<Glob, Diagnostic> {
    let known = usual.iter().chain(rare).find(|known| known.eq_ignore_ascii_case(word.trim()));
    let unknown = || {
        word.error("invalid-value", format!("`{}` is not known here", word.value))
            .suggest(word, usual)
    };
    let known = known.ok_or_else(unknown)?;
    pattern(word, |_| Glob::text(known))
}

pub(super) fn path(text: &Located<String>, glob: PathGlob) -> Result<Glob, Diagnostic> {
    if !text.trim().starts_with('/') && !text.trim().starts_with("**") {
        return Err(text
            .error("invalid-pattern", "a path starts with `/`")
            .help("`/**` matches every path"));
    }
    pattern(text, |text| glob(&text.replace("%2f", "%2F")))
}

/// A glob, or `{any: [globs]}`.
fn values(node: &Node) -> Result<Vec<Glob>, Diagnostics> {
    #[derive(Deserialize)]
    struct Keys {
        any: Vec<Located<String>>,
    }
    let texts = match node.value {
        Value::Map(_) => node.to::<Keys>()?.any,
        _ => vec![node.to()?],
    };
    if texts.is_empty() {
        Err(node.error("empty", "`any` lists no values"))?;
    }
    Ok(texts.iter().map(|text| pattern(text, Glob::text)).collect::<Result<_, _>>()?)
}

/// Every tool may be called too, unless a rule already says which.
pub(super) fn add_known_mcp_methods(matchers: &mut Vec<Matcher>) {
    let names_tools =
        matchers.iter().any(|matcher| matches!(matcher, Matcher::Rpc { tool: Some(_), .. }));
    let methods = [OTHER_MCP_METHODS].into_iter().chain((!names_tools).then_some(TOOL_CALL));
    matchers.extend(methods.flat_map(Glob::text).map(|method| Matcher::Rpc { method, tool: None }));
}
