# Google's Gemini API, through its OpenAI-compatible endpoint.
rank: 8
also_named: [google]
serves: [gemini-*]
keys:
  - {variable: GEMINI_API_KEY}
endpoints:
  - url:
      - ${GOOGLE_GEMINI_BASE_URL}/v1beta/openai
      - https://generativelanguage.googleapis.com/v1beta/openai
    wires: [chat]
    # It refuses a request that holds a field which it does not know.
    rename: {max_completion_tokens: max_tokens, store: null, prompt_cache_key: null}
default_model: gemini-3.8-flash
aliases: {opus: gemini-3.1-pro-preview, sonnet: gemini-3.8-flash, haiku: gemini-3.5-flash-lite}
