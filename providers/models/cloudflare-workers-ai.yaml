rank: 5
also_named: [cloudflare]
serves: ["@cf/*"]
keys:
  - {variable: CLOUDFLARE_API_KEY}
endpoints:
  - url:
      - ${CLOUDFLARE_BASE_URL}/accounts/${CLOUDFLARE_ACCOUNT_ID}/ai/v1
      - https://api.cloudflare.com/client/v4/accounts/${CLOUDFLARE_ACCOUNT_ID}/ai/v1
    wires: [chat, responses]
    # Only some of its models know the newer name.
    rename: {max_completion_tokens: max_tokens}
default_model: "@cf/openai/gpt-oss-120b"
