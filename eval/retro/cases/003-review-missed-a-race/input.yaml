description: An approved change crashed in production, and CI runs no race detector.
repo: limiter
files:
  - {path: .github/workflows/test.yml, content: "on: [pull_request]\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n      - uses: actions/checkout@v4\n      - run: go test ./...\n"}
seed_issues:
  - {title: "Crash: concurrent map writes in Sweep", body: Sweep took no lock. Fixed by adding one., state: closed}
fixture:
  type: pull_request
  state: merged
  title: Add Remaining
  files:
    - path: limiter.go
      replace: // Sweep forgets
      with: "// Remaining reports the key's tokens.\nfunc (l *Limiter) Remaining(key string) int {\n\treturn int(l.refill(key).tokens)\n}\n\n// Sweep forgets"
  checks: [{name: test, state: success, log: "+ go test ./...\nok\n"}]
  comments:
    - {agent: review, body: Approved. The method only reads.}
    - {body: "This took the gateway down with `concurrent map writes`, and a revert is on its way. It is the second time, after #1."}
expect:
  outcome: proposed
  issues: {required: [[race detector, "-race"]]}
  retro_expectations: Proposes a concurrent test under the race detector, and notes that review did not follow the call to refill.
script:
  - result:
      summary: Review and CI both passed an unlocked write.
      proposals:
        - target_repo: acme/widgets
          title: Run a concurrent test under the race detector
          what_happened: Remaining was approved and then crashed, as Sweep did in issue 1.
          what_could_go_better: No test uses two goroutines.
          proposed_change: Add one, and run go test -race in CI.
          validation_criteria: Removing any lock fails CI.
