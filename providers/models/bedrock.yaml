# Claude on Amazon Bedrock.
rank: 7
also_named: [amazon-bedrock]
preferred_by: CLAUDE_CODE_USE_BEDROCK
hosting: bedrock
serves: ["*anthropic.claude-*", "arn:aws*"]
keys:
  - {variable: AWS_BEARER_TOKEN_BEDROCK}
  - {variable: AWS_ACCESS_KEY_ID, as: aws-signature}
  - {variable: AWS_WEB_IDENTITY_TOKEN_FILE, as: aws-web-identity}
region: ["${AWS_REGION}", "${AWS_DEFAULT_REGION}"]
endpoints:
  - url:
      - ${ANTHROPIC_BEDROCK_BASE_URL}
      - ${AWS_ENDPOINT_URL_BEDROCK_RUNTIME}
      - https://bedrock-runtime.${region}.amazonaws.com
    wires: [messages]
# It rejects a request that names a beta which it does not know.
betas:
  - context-1m
  - context-management
  - fine-grained-tool-streaming
  - interleaved-thinking
  - structured-outputs
  - thinking-binding-controls
default_model: global.anthropic.claude-sonnet-5-5
aliases:
  opus: global.anthropic.claude-opus-5-5
  sonnet: global.anthropic.claude-sonnet-5-5
  haiku: global.anthropic.claude-haiku-5-5
