# It has no default model, so it is used only when named: `--model ollama/qwen3`.
keys:
  - {variable: OLLAMA_API_KEY}
endpoints:
  - url: ["${OLLAMA_HOST}/v1", "http://127.0.0.1:11434/v1"]
    default_port: 11434
    wires: [chat, responses, messages]
    key_optional: true
    rename: {max_completion_tokens: max_tokens}
