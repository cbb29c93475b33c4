//! What an agent is doing, in the one form that every runtime yields. A transcript is these, one
//! JSON object to a line. They come from inside the sandbox, so they inform and never authorise.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// The sub-agent that did it, if not the main one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    Text {
        text: String,
    },
    Thinking {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        input: serde_json::Value,
    },
    ToolResult {
        id: String,
        output: String,
        is_error: bool,
    },
    /// A retry, a compaction, a server that is down: worth telling, but not the end.
    Notice {
        text: String,
    },
    /// The runtime gave up, whatever its exit status says.
    Failed {
        reason: String,
    },
}
