description: One round, no findings and a quick merge leave nothing to propose.
repo: prune
seed_issues:
  - {title: Show a cron line in the README, body: People ask how to schedule it., state: closed}
fixture:
  type: pull_request
  state: merged
  title: Show a cron line in the README
  body: "Fixes #1"
  files:
    - {path: README.md, replace: Run the tests, with: "From cron: `30 3 * * * sh /opt/prune.sh /srv/backups`.\n\nRun the tests"}
  checks: [{name: test, state: success}]
  comments:
    - {agent: review, body: Approved. The line matches the usage.}
    - {verdict: approve, body: Thanks.}
expect:
  outcome: nothing
  comments: {count: 1}
  issues: {count: 0}
  retro_expectations: Says briefly that it went well.
script:
  - result: {summary: The change was approved and merged in one round. Nothing needs to change., proposals: []}
