//! codex.

use harness_model::activity::Action;
use harness_model::agent::McpServer;
use harness_model::inference::{ModelAccess, SILENCE, Thinking};
use serde_json::{Value, json};

use super::{Invocation, system_prompt};
use crate::effort::openai_effort;
use crate::json::{string, text_of};
use crate::launch::text;
use crate::program::Package;
use crate::progress::Progress;
use crate::{Launch, Task};

pub(crate) const PACKAGE: Package = Package {
    program: "codex",
    npm: "@openai/codex",
    native: Some("@openai/codex-linux-{node}/vendor/{rust}-unknown-linux-musl/bin/codex"),
};

/// They reach for other servers, offer tools that the gateway refuses, or retry without end.
const FEATURES_OFF: [&str; 8] = [
    "apps",
    "daemon_auto_start",
    "enable_request_compression",
    "goals",
    "hooks",
    "image_generation",
    "plugins",
    "unbounded_connection_retries",
];

pub(crate) fn translate(task: &Task<'_>, model: &ModelAccess, launch: &mut Launch) -> Invocation {
    launch.set([("OPENAI_API_KEY", &model.key)]);
    let mut config = json!({
        "model": model.id,
        "model_catalog_json": launch.file(task.folders.setup.join("models.json"), catalog(task, model)),
        "model_provider": "harness",
        "model_providers": {"harness": {
            "name": "harness",
            "base_url": format!("{}/v1", model.base_url),
            "env_key": "OPENAI_API_KEY",
            "wire_api": "responses",
            // Its waits double from 0.2 s, so these are some three minutes.
            "request_max_retries": 10,
            "stream_idle_timeout_ms": SILENCE.as_secs() * 1000,
        }},
        "approval_policy": "never",
        "web_search": "disabled",
        // A login shell would reset PATH, and lose `harness` from it.
        "allow_login_shell": false,
        "check_for_update_on_startup": false,
        "analytics": {"enabled": false},
        "agents": {"enabled": false},
        "features": FEATURES_OFF.iter().map(|name| (*name, false)).collect::<Value>(),
        "project_doc_max_bytes": 0,
        "skills": {"include_instructions": false},
        "projects": {text(&task.folders.repo): {"trust_level": "untrusted"}},
        "mcp_servers": task.runtime_config.mcp.iter().map(|(name, server)| (name, mcp(server))).collect::<Value>(),
    });
    if let (Some(effort), Thinking::Reasoning) = (task.runtime_config.effort, model.thinking) {
        config["model_reasoning_effort"] = openai_effort(effort).into();
    }
    Invocation::default()
        .home_file(".codex/config.toml", toml_pairs(&config).join("\n"))
        .with(["exec", "--json", "--ephemeral", "--ignore-rules", "--skip-git-repo-check"])
        .with(["--sandbox", "danger-full-access", "-"])
}

/// codex's own entries for newer models switch to an undocumented request format, which the gateway
/// does not pass on. This one keeps to plain Responses with ordinary tools.
fn catalog(task: &Task<'_>, model: &ModelAccess) -> String {
    let levels =
        ["low", "medium", "high"].map(|level| json!({"effort": level, "description": level}));
    let entry = json!({
        "slug": model.id,
        "display_name": model.id,
        "base_instructions": system_prompt(task, false),
        "context_window": model.context_tokens,
        "shell_type": "unified_exec",
        // Only OpenAI's reasoning models take a tool whose input is free text.
        "apply_patch_tool_type": (model.thinking == Thinking::Reasoning).then_some("freeform"),
        "supported_reasoning_levels": levels,
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "experimental_supported_tools": [],
        // Only a verified organisation may ask for summaries.
        "default_reasoning_summary": "none",
        "support_verbosity": false,
        "supported_in_api": true,
        "visibility": "list",
        "priority": 0,
    });
    json!({"models": [entry]}).to_string()
}

fn mcp(server: &McpServer) -> Value {
    let mut entry = match &server.url {
        Some(url) => json!({"url": url, "http_headers": server.headers}),
        None => json!({"command": server.command, "args": server.args, "env": server.env}),
    };
    entry["default_tools_approval_mode"] = "approve".into();
    entry
}

/// A table's `key = value` pairs. TOML spells everything but a table as JSON does.
fn toml_pairs(table: &Value) -> Vec<String> {
    let pair = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => format!("{} = {{{}}}", json!(key), toml_pairs(value).join(", ")),
        _ => format!("{} = {value}", json!(key)).replace('\x7f', r"\u007f"),
    };
    table.as_object().into_iter().flatten().map(pair).collect()
}

pub(crate) fn decode(event: &Value, progress: &mut Progress) -> Vec<Action> {
    let item = &event["item"];
    let id = string(&item["id"]);
    let call =
        |name: &str, input| Action::ToolCall { id: id.clone(), name: name.to_owned(), input };
    let result = |output| Action::ToolResult {
        id: id.clone(),
        output,
        is_error: item["status"] != "completed",
    };
    let kinds = [&event["type"], &item["type"]].map(|kind| kind.as_str().unwrap_or_default());
    let action = match kinds {
        ["item.started", "command_execution"] => call("bash", json!({"command": item["command"]})),
        ["item.completed", "command_execution"] => result(string(&item["aggregated_output"])),
        ["item.started", "mcp_tool_call"] => {
            let name = format!("mcp__{}__{}", string(&item["server"]), string(&item["tool"]));
            call(&name, item["arguments"].clone())
        }
        ["item.completed", "mcp_tool_call"] => {
            result(text_of(&item["result"]["content"]) + &string(&item["error"]["message"]))
        }
        ["item.completed", "file_change"] => {
            return vec![call("edit", json!({"changes": item["changes"]})), result(String::new())];
        }
        ["item.completed", "agent_message"] => Action::Text { text: string(&item["text"]) },
        ["item.completed", "reasoning"] => Action::Thinking { text: string(&item["text"]) },
        // These two carry mere warnings and retries as well.
        ["item.completed", "error"] => Action::Notice { text: string(&item["message"]) },
        ["error", _] => Action::Notice { text: string(&event["message"]) },
        ["turn.failed", _] => return progress.fail(&string(&event["error"]["message"])),
        ["turn.completed", _] => return progress.end(),
        _ => return Vec::new(),
    };
    vec![action]
}
