version: 1
turns:
  - bash: git diff HEAD~1
  - result: {action: approve, pr_number: 2, repo: acme/tally, head_sha: HEAD_SHA, body: The finding is fixed.}
