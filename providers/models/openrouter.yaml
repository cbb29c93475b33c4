rank: 3
keys:
  - {variable: OPENROUTER_API_KEY}
endpoints:
  - {url: &url ["${OPENROUTER_BASE_URL}", "https://openrouter.ai/api/v1"], models: [anthropic/*], wires: [messages, chat, responses]}
  - {url: *url, wires: [chat, responses, messages]}
default_model: anthropic/claude-sonnet-5.6
aliases:
  opus: anthropic/claude-opus-5.6
  sonnet: anthropic/claude-sonnet-5.6
  haiku: anthropic/claude-haiku-5.5
