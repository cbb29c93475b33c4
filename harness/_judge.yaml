# What the model judges of `harness eval` run as.
agent: agents/judge.md
schema: schemas/judge.json
policy: policies/read-only.yaml
readonly_repo: true
tools: []
timeout_minutes: 5
budget: {max_turns: 6, max_tokens: 1000000, max_cost_usd: 1}
