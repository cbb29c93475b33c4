description: A person's open pull request would close the issue, so the model is never called.
repo: prune
seed_issues:
  - type: pull_request
    author: contributor
    title: Keep fourteen backups by default
    body: "Fixes #2"
    files: [{path: prune.sh, replace: keep=7, with: keep=14}]
fixture: {title: Keep two weeks by default, body: Seven days is too short to notice a corrupt file.}
expect:
  status: skipped
  new_commit: false
  labels: {required: [pr-open]}
  max_turns: 0
script: []
