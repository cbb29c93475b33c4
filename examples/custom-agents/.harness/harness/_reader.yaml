policy: policies/read-only.yaml
readonly_repo: true
budget: {max_turns: 30, max_cost_usd: 1}
