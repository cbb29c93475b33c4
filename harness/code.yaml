description: Makes the change that an issue asks for, and opens a pull request.
agent: agents/code.md
stock: code
schema: schemas/code.json
policy: policies/write.yaml
providers: [package-registries]
skills: [skills/verifying-changes]
timeout_minutes: 35
effort: high
budget: {max_turns: 200, max_tokens: 30000000, max_cost_usd: 15}
grant:
  push: {max: 1}
  open_pr: {max: 1}
  add_labels: {max: 1, allowed: [ready-for-review, pr-open]}
  assign: {max: 1}
  auto_merge: {max: 1}
  comment: {max: 1}
