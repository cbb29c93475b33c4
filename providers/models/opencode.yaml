# opencode's hosted models. Each family has its own wire, and the free models need no key.
rank: 4
keys:
  - {variable: OPENCODE_API_KEY}
endpoints:
  - {url: &url ["${OPENCODE_BASE_URL}", "https://opencode.ai/zen/v1"], models: [claude-*], wires: [messages], key_as: x-api-key}
  - {url: *url, models: [gpt-*, grok-*], wires: [responses]}
  - {url: *url, models: ["*-free"], wires: [chat], key_optional: true, rename: &chat {max_completion_tokens: max_tokens, store: null}}
  - {url: *url, wires: [chat], rename: *chat}
default_model: claude-sonnet-5-6
aliases: {opus: claude-opus-5-6, sonnet: claude-sonnet-5-6, haiku: claude-haiku-5-5}
