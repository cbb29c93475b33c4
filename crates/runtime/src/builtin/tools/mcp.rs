//! The tools of MCP servers, reached over HTTP through the proxy or started inside the sandbox.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::join_all;
use harness_model::agent::McpServer;
use rmcp::ServiceExt;
use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::service::{RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Call, Definition, Output, schema};
use crate::builtin::{Reporter, explain};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TOOLS_PER_SERVER: usize = 100;
/// The longest tool name that every provider takes.
const MAX_NAME_CHARS: usize = 64;

type Connection = RunningService<RoleClient, ()>;

#[derive(Default)]
pub(in crate::builtin) struct Mcp {
    connections: Vec<Connection>,
    /// By the name that the model sees, each with the index of its connection.
    tools: BTreeMap<String, (usize, Tool)>,
}

impl Mcp {
    /// A server that cannot be reached is left out, with a notice.
    pub(in crate::builtin) async fn connect(servers: &BTreeMap<String, McpServer>) -> Self {
        let attempts = servers.values().map(|server| timeout(CONNECT_TIMEOUT, connect(server)));
        let mut mcp = Self::default();
        for (server, outcome) in servers.keys().zip(join_all(attempts).await) {
            let warn = |what| Reporter(None).notice(format!("MCP server {server} {what}"));
            match outcome.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok((connection, tools)) => {
                    if tools.len() > MAX_TOOLS_PER_SERVER {
                        warn(format!("has too many tools; using the first {MAX_TOOLS_PER_SERVER}"));
                    }
                    for tool in tools.into_iter().take(MAX_TOOLS_PER_SERVER) {
                        let name = mcp.free_name(server, &tool.name);
                        mcp.tools.insert(name, (mcp.connections.len(), tool));
                    }
                    mcp.connections.push(connection);
                }
                Err(error) => {
                    warn(format!("is unavailable; going on without: {}", explain(&*error)))
                }
            }
        }
        mcp
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = Definition> {
        self.tools.iter().map(|(name, (_, tool))| {
            let description = tool.description.as_deref().unwrap_or(&tool.name);
            schema::definition(name, description, &json!(tool.input_schema))
        })
    }

    /// `show` is given each picture, and returns the words that take its place.
    pub(super) async fn call(
        &self,
        call: &Call,
        time_left: Duration,
        show: &mut dyn FnMut(&[u8]) -> Output,
    ) -> Output {
        let (connection, tool) = self.tools.get(&call.name).ok_or("There is no such tool.")?;
        let mut request = CallToolRequestParams::new(tool.name.clone());
        request.arguments = call.input.as_object().cloned();
        let result =
            timeout(CALL_TIMEOUT.min(time_left), self.connections[*connection].call_tool(request))
                .await
                .map_err(|_| "The server did not answer in time.")?
                .map_err(|error| explain(&error))?;
        let mut parts: Vec<String> =
            result.content.iter().map(|block| text(&json!(block), show)).collect();
        if parts.is_empty() {
            parts.extend(result.structured_content.map(|value| value.to_string()));
        }
        if result.is_error == Some(true) { Err(parts.join("\n")) } else { Ok(parts.join("\n")) }
    }

    fn free_name(&self, server: &str, tool: &str) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let mut name: String =
            format!("mcp__{server}__{tool}").chars().map(plain).take(MAX_NAME_CHARS).collect();
        if self.tools.contains_key(&name) {
            let suffix = format!("_{}", self.tools.len());
            name.truncate(MAX_NAME_CHARS - suffix.len());
            name.push_str(&suffix);
        }
        name
    }
}

async fn connect(server: &McpServer) -> Result<(Connection, Vec<Tool>), Box<dyn Error>> {
    let connection = match (&server.url, &server.command) {
        (Some(url), _) => {
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            for (name, value) in &server.headers {
                config.custom_headers.insert(name.parse()?, value.parse()?);
            }
            let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            ().serve(StreamableHttpClientTransport::with_client(client.build()?, config)).await?
        }
        (None, Some(program)) => {
            let mut command = tokio::process::Command::new(program);
            command.args(&server.args).envs(&server.env);
            ().serve(TokioChildProcess::new(command)?).await?
        }
        (None, None) => return Err("it has neither a url nor a command".into()),
    };
    let tools = connection.list_all_tools().await?;
    Ok((connection, tools))
}

fn text(block: &Value, show: &mut dyn FnMut(&[u8]) -> Output) -> String {
    let content = block.get("resource").unwrap_or(block);
    let is_picture = content["mimeType"].as_str().is_some_and(|kind| kind.starts_with("image/"));
    if let Some(data) = content["data"].as_str().or(content["blob"].as_str()).filter(|_| is_picture)
    {
        let (Ok(words) | Err(words)) = show(&BASE64_STANDARD.decode(data).unwrap_or_default());
        return words;
    }
    let text = [&block["text"], &block["resource"]["text"], &block["uri"]];
    let text = text.into_iter().find_map(Value::as_str);
    text.map_or_else(|| format!("[content of type {} is not shown]", block["type"]), str::to_owned)
}
