# List prices in US dollars for a million tokens, with each model's sizes. To change or add one,
# put a file of this form in your own providers/prices/.
version: 1
date: 2027-01-02
models:
  # For a model that is not listed: as dear as the dearest of its kind, so that a money limit binds.
  "*": {input: 10, output: 50, cache_read: 1, assumed: true, cache_seconds: 300}
  gpt-*-pro*: {input: 30, output: 180, assumed: true}
  o1*: {input: 150, output: 600, assumed: true, thinking: reasoning}
  o3-pro*: {input: 20, output: 80, assumed: true}
  claude-opus-4: &early-opus {input: 15, output: 75, cache_read: 1.5, thinking: budget}
  claude-opus-4-0: *early-opus
  claude-opus-4-1: *early-opus
  # These cost nothing by the token.
  ollama/*: {input: 0, output: 0}
  opencode/*-free: {input: 0, output: 0}
  openrouter/*:free: {input: 0, output: 0}

  # How each family thinks. Of the patterns that fit a model, the longest counts.
  claude-*: {context: 200000, max_output: 32000, thinking: adaptive}
  claude-3*: {max_output: 4096, thinking: none}
  claude-sonnet-4: {thinking: budget}
  claude-sonnet-4-0: {thinking: budget}
  gpt-*: {thinking: reasoning}
  gpt-3*: {thinking: none}
  gpt-4*: {thinking: none}
  o3*: {thinking: reasoning}
  o4*: {thinking: reasoning}
  gemini-*: {context: 1000000, max_output: 65536, thinking: reasoning}
  # A deployment's name need not show its model. One that takes no effort says so, and gets none.
  azure/*: {thinking: reasoning}

  claude-fable-5-2: {input: 8, output: 40, cache_read: 0.2, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-fable-5-1: {input: 10, output: 50, cache_read: 0.25, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-fable-5: {input: 10, output: 50, cache_read: 1, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-opus-5-6: {input: 4, output: 20, cache_read: 0.2, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-opus-5-5: {input: 4, output: 20, cache_read: 0.2, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-opus-5: {input: 5, output: 25, cache_read: 0.5, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-opus-4-8: {input: 5, output: 25, cache_read: 0.5, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-opus-4-7: {input: 5, output: 25, cache_read: 0.5, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-opus-4-6: {input: 5, output: 25, cache_read: 0.5, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-sonnet-5-6: {input: 2, output: 10, cache_read: 0.1, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-sonnet-5-5: {input: 2, output: 10, cache_read: 0.1, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-sonnet-5: {input: 2, output: 10, cache_read: 0.2, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-sonnet-4-6: {input: 3, output: 15, cache_read: 0.3, context: 1000000, max_output: 128000, thinking: adaptive}
  claude-haiku-5-5: {input: 0.1, output: 0.5, cache_read: 0.01, context: 1000000, max_output: 128000, thinking: adaptive, long: {above: 100000, input: 0.5, output: 2.5}}
  claude-opus-4-5: {input: 5, output: 25, cache_read: 0.5, context: 200000, max_output: 64000, thinking: budget}
  claude-sonnet-4-5: {input: 3, output: 15, cache_read: 0.3, context: 200000, max_output: 64000, thinking: budget}
  claude-haiku-4-5: {input: 1, output: 5, cache_read: 0.1, context: 200000, max_output: 64000, thinking: budget}

  gpt-6.3-astra: {input: 8, output: 40, cache_read: 0.4, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 16, output: 60}}
  gpt-6.2-astra: {input: 8, output: 40, cache_read: 0.4, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 16, output: 60}}
  gpt-6.2-sol: {input: 2, output: 10, cache_read: 0.1, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 4, output: 15}}
  gpt-6.1-sol: {input: 2, output: 10, cache_read: 0.1, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 4, output: 15}}
  gpt-6.1-terra: {input: 1, output: 5, cache_read: 0.05, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 2, output: 7.5}}
  gpt-6-astra: {input: 10, output: 50, cache_read: 1, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 20, output: 75}}
  gpt-6-sol: {input: 2, output: 10, cache_read: 0.2, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 4, output: 15}}
  gpt-6-luna: {input: 0.1, output: 0.5, cache_read: 0.01, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 0.2, output: 0.75}}
  gpt-5.6-sol: {input: 4, output: 20, cache_read: 0.4, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 8, output: 30}}
  gpt-5.5: {input: 5, output: 30, cache_read: 0.5, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 10, output: 45}}
  gpt-5.4: {input: 2.5, output: 15, cache_read: 0.25, context: 272000, max_output: 128000, thinking: reasoning, long: {above: 272000, input: 5, output: 22.5}}
  gpt-5.4-mini: {input: 0.75, output: 4.5, cache_read: 0.075, context: 272000, max_output: 128000, thinking: reasoning}
  gpt-5.3-codex: {input: 1.75, output: 14, cache_read: 0.175, context: 272000, max_output: 128000, thinking: reasoning}
  gpt-5: {input: 1.25, output: 10, cache_read: 0.125, context: 272000, max_output: 128000, thinking: reasoning}
  gpt-5-mini: {input: 0.25, output: 2, cache_read: 0.025, context: 272000, max_output: 128000, thinking: reasoning}
  gpt-4.1: {input: 2, output: 8, cache_read: 0.5, context: 1000000, max_output: 32768, thinking: none}
  gpt-4o: {input: 2.5, output: 10, cache_read: 1.25, context: 128000, max_output: 16384, thinking: none}
  gpt-4o-mini: {input: 0.15, output: 0.6, cache_read: 0.075, context: 128000, max_output: 16384, thinking: none}

  gemini-4-argon: {input: 2, output: 10, cache_read: 0.1}
  gemini-4-hydrogen: {input: 1.5, output: 7.5, cache_read: 0.075}
  gemini-3.8-flash: {input: 1.5, output: 7.5, cache_read: 0.15}
  gemini-3.5-flash-lite: {input: 0.3, output: 2.5, cache_read: 0.03}
  gemini-3.1-pro-preview: {input: 2, output: 12, cache_read: 0.2, long: {above: 200000, input: 4, output: 18}}

  cloudflare-workers-ai/@cf/openai/gpt-oss-120b: {input: 0.35, output: 0.75, cache_read: 0.35, context: 128000, max_output: 16384, thinking: none}
