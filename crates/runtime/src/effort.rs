//! An agent's `effort`, in each provider's terms.

use harness_model::agent::Effort;

pub(crate) fn effort_name(effort: Effort) -> &'static str {
    match effort {
        Effort::Low => "low",
        Effort::Medium => "medium",
        Effort::High => "high",
        Effort::XHigh => "xhigh",
        Effort::Max => "max",
    }
}

/// Claude 4.6 has every level but `xhigh`, and refuses that.
pub(crate) fn claude_effort(effort: Effort, model: &str) -> &'static str {
    match effort {
        Effort::XHigh if model.replace('.', "-").contains("-4-6") => "high",
        effort => effort_name(effort),
    }
}

/// Only some of OpenAI's models go above `high`, and the others refuse the request.
pub(crate) fn openai_effort(effort: Effort) -> &'static str {
    match effort {
        Effort::XHigh | Effort::Max => "high",
        effort => effort_name(effort),
    }
}

/// For a model that takes a budget for thinking in place of an effort.
pub(crate) fn thinking_tokens(effort: Effort) -> u64 {
    match effort {
        Effort::Low => 2_000,
        Effort::Medium => 6_000,
        Effort::High => 12_000,
        Effort::XHigh | Effort::Max => 24_000,
    }
}
