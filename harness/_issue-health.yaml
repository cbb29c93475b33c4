# A repository's .agents/ makes this the agent issue-health.
description: Says how ready an issue is to be worked on, and what it lacks.
agent: agents/reports/health.md
schema: schemas/health.json
policy: policies/read-only.yaml
readonly_repo: true
timeout_minutes: 10
effort: low
grant:
  comment: {max: 1}
  add_labels: {max: 10, allowed: ["*", bug, documentation, feature, needs-info, question]}
settings: {report: health}
