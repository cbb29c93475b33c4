description: Decides what an issue is and what should happen to it next.
agent: agents/triage.md
stock: triage
schema: schemas/triage.json
policy: policies/read-only.yaml
skills: [skills/labelling]
readonly_repo: true
timeout_minutes: 10
effort: high
budget: {max_turns: 40, max_tokens: 3000000, max_cost_usd: 2}
grant:
  comment: {max: 1}
  add_labels: {max: 30}
  remove_labels: {max: 30}
  create_issue: {max: 10}
  close: {max: 1}
