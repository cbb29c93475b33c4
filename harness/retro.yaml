description: Looks back over a finished piece of work and proposes improvements.
agent: agents/retro.md
stock: retro
schema: schemas/retro.json
policy: policies/read-only.yaml
sub_agents: [agents/retro]
readonly_repo: true
timeout_minutes: 30
effort: high
budget: {max_turns: 120, max_tokens: 8000000, max_cost_usd: 5}
grant:
  comment: {max: 1}
  create_issue: {max: 3, allowed: [ready-for-triage]}
