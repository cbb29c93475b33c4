description: Tries to reproduce a reported bug.
agent: agents/reproduce.md
role: triage
policy: policies/offline.yaml
timeout_minutes: 15
trigger: >-
  has(event.transition.label) && event.transition.label.action == "added"
  && event.transition.label.name == "needs-repro" && event.entity.kind == "work_item"

pre_script: scripts/fetch-issue.sh
post_script: scripts/post-report.sh
validation_loop:
  script: scripts/check-report.sh
  schema: schemas/reproduce.json
  max_iterations: 2
  feedback_mode: append

agent_input: input
host_files:
  - src: ${FULLSEND_DIR}/issue.json
    dest: /sandbox/workspace/issue.json
  - src: env/reproduce.env
    dest: /sandbox/workspace/.env.d/reproduce.env
    expand: true
env:
  runner:
    SKIP_LABEL: wontfix
  sandbox:
    ISSUE_URL: ${GITHUB_ISSUE_URL}
