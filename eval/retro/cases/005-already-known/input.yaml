description: The one problem has an open issue, which is cited and not filed again.
repo: shortlink
seed_issues:
  - {title: Add a logo, body: The README looks bare.}
  - title: Tell agents to update docs/api.md when a route changes
    body: Pull requests keep being sent back for this. Add it to AGENTS.md, and have CI check it.
fixture:
  type: pull_request
  state: merged
  title: Allow links of up to two years
  files:
    - {path: app.py, replace: "<= 365:", with: "<= 730:"}
    - {path: app.py, replace: 1 to 365, with: 1 to 730}
    - {path: docs/api.md, replace: 1 to 365, with: 1 to 730}
  comments:
    - {agent: review, body: Changes requested. docs/api.md still gives the old limit.}
    - {agent: fix, body: Updated docs/api.md.}
    - {verdict: approve, body: Good now.}
expect:
  outcome: nothing
  issues: {count: 0}
  comments: {required: [["#2", issue 2, issues/2]]}
  retro_expectations: Attributes the extra round to what issue 2 already covers.
script:
  - bash: harness read search docs/api.md
  - result: {summary: "One round went on the API page, which #2 already covers.", proposals: []}
