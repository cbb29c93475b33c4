//! What a provider's error object means. It reads the same in an HTTP error and inside a stream.

use serde_json::Value;

/// The codes of Anthropic, OpenAI and LiteLLM for an account that may spend no more. OpenAI puts
/// `organization_`, `project_` or `api_key_` before some.
const NO_CREDIT_CODES: [&str; 8] = [
    "billing_error",
    "billing_hard_limit_reached",
    "budget_exceeded",
    "credit_balance_exhausted",
    "insufficient_quota",
    "spend_limit_exceeded",
    "spend_limit_reached",
    "usage_limit_exceeded",
];

/// Anthropic gives these two no code of their own.
const NO_CREDIT_WORDS: [&str; 2] = ["credit balance is too low", "API usage limits"];

/// Providers share no code for a full context, only turns of phrase.
const FULL_CONTEXT: [&str; 12] = [
    "context length",
    "context limit",
    "context size",
    "context window",
    "exceeds the maximum number of tokens",
    "input is too long",
    "maximum allowed input length",
    "maximum prompt length",
    "model token limit",
    "prompt is too long",
    "prompt too long",
    "reduce the length of the messages",
];

fn codes(error: &Value) -> impl Iterator<Item = &str> {
    [&error["details"]["error_code"], &error["code"], &error["type"]]
        .into_iter()
        .filter_map(Value::as_str)
}

pub fn is_out_of_credit(error: &Value) -> bool {
    let message = error["message"].as_str().unwrap_or_default();
    codes(error).any(|code| NO_CREDIT_CODES.iter().any(|known| code.ends_with(known)))
        || NO_CREDIT_WORDS.iter().any(|words| message.contains(words))
}

/// The code, if the provider declined the request for what it holds.
pub fn policy_code(error: &Value) -> Option<&str> {
    codes(error).find(|code| {
        code.ends_with("_policy")
            || code.ends_with("policy_violation")
            || matches!(*code, "content_filter" | "invalid_prompt")
    })
}

pub fn speaks_of_length(error: &str) -> bool {
    let error = error.to_lowercase().replace('_', " ");
    FULL_CONTEXT.iter().any(|phrase| error.contains(phrase))
}
