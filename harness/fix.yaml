description: Answers a review with commits on the same pull request.
agent: agents/fix.md
stock: fix
schema: schemas/fix.json
policy: policies/write.yaml
providers: [package-registries]
skills: [skills/verifying-changes]
timeout_minutes: 25
effort: high
budget: {max_turns: 150, max_tokens: 20000000, max_cost_usd: 10}
grant:
  push: {max: 1}
  comment: {max: 1}
  reply: {max: 50}
  add_labels: {max: 1, allowed: [needs-human]}
