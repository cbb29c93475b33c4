description: Carries what a meeting decided into the backlog.
agent: agents/scribe.md
stock: scribe
schema: schemas/scribe.json
policy: policies/read-only.yaml
readonly_repo: true
timeout_minutes: 15
effort: high
budget: {max_turns: 30, max_tokens: 3000000, max_cost_usd: 2}
grant:
  comment: {max: 100, any_item: true}
  create_issue: {max: 20}
  notify: {max: 1}
