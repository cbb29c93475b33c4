# Anthropic's API, or with ANTHROPIC_BASE_URL a gateway in front of it.
rank: 1
serves: [claude-*]
keys:
  - {variable: ANTHROPIC_API_KEY, as: x-api-key}
  - {variable: ANTHROPIC_AUTH_TOKEN}
endpoints:
  - {url: "${ANTHROPIC_BASE_URL}/v1", wires: [messages]}
  - {url: "https://api.anthropic.com/v1", wires: [messages]}
headers:
  anthropic-workspace-id: ${ANTHROPIC_WORKSPACE_ID}
default_model: claude-sonnet-5-6
aliases: {opus: claude-opus-5-6, sonnet: claude-sonnet-5-6, haiku: claude-haiku-5-5}
