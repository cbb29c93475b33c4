# Claude on Google Vertex.
rank: 6
also_named: [anthropic-vertex, google-vertex]
preferred_by: CLAUDE_CODE_USE_VERTEX
hosting: vertex
serves: [claude-*]
keys:
  - {variable: GOOGLE_APPLICATION_CREDENTIALS, as: google-credentials}
  - {variable: GOOGLE_OAUTH_ACCESS_TOKEN}
region: ["${CLOUD_ML_REGION}", "${GOOGLE_CLOUD_LOCATION}", global]
project: ["${ANTHROPIC_VERTEX_PROJECT_ID}", "${GOOGLE_CLOUD_PROJECT}"]
endpoints:
  - {url: "${ANTHROPIC_VERTEX_BASE_URL}", wires: [messages]}
  - {url: "https://aiplatform.googleapis.com/v1", regions: [global], wires: [messages]}
  - {url: "https://aiplatform.${region}.rep.googleapis.com/v1", regions: [us, eu], wires: [messages]}
  - {url: "https://${region}-aiplatform.googleapis.com/v1", wires: [messages]}
# It rejects a request that names a beta which it does not know.
betas:
  - context-1m
  - context-management
  - fine-grained-tool-streaming
  - interleaved-thinking
  - structured-outputs
  - thinking-binding-controls
default_model: claude-sonnet-5-6
aliases: {opus: claude-opus-5-6, sonnet: claude-sonnet-5-6, haiku: claude-haiku-5-5}
