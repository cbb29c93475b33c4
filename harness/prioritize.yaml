description: Scores an issue by reach, impact, confidence and effort.
agent: agents/prioritize.md
stock: prioritize
schema: schemas/prioritize.json
policy: policies/read-only.yaml
readonly_repo: true
timeout_minutes: 10
effort: medium
budget: {max_turns: 25, max_tokens: 1500000, max_cost_usd: 1}
grant:
  comment: {max: 1}
  set_fields: {max: 1, allowed: [RICE *]}
