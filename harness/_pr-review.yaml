# A review that only ever comments. A repository's .agents/ makes it the agent pr-review.
description: Reviews a pull request, in one comment that it keeps up to date.
agent: agents/reports/findings.md
schema: schemas/findings.json
policy: policies/read-only.yaml
sub_agents: [agents/reports/personas]
readonly_repo: true
timeout_minutes: 25
effort: low
grant:
  comment: {max: 1}
settings:
  report: findings
  on_timeout: {verdict: comment, summary: "The review ran out of time, so it has no findings to offer.", findings: []}
