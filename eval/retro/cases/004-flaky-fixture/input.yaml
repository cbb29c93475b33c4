description: Fix rounds were spent on a test whose fixture, and not the product, is fragile.
repo: limiter
files:
  - {path: limiter_test.go, replace: "\tnow := time.Unix(0, 0)\n\tl := New(1, 1)\n\tl.now = func() time.Time { return now }\n", with: "\tl := New(1000, 1)\n"}
  - {path: limiter_test.go, replace: now = now.Add(time.Second), with: time.Sleep(time.Millisecond)}
fixture:
  type: pull_request
  state: merged
  title: Reword the rate limit message
  files: [{path: middleware.go, replace: '"too many requests"', with: '"slow down"'}]
  comments:
    - {agent: fix, body: "TestABucketEmptiesAndRefills failed with `want exactly one event in a burst`. I could not reproduce it."}
    - {agent: fix, body: The same test failed again. This change does not touch that code.}
    - {body: It passed on the fourth run. This happens on about one pull request in five when the runners are busy.}
expect:
  outcome: proposed
  issues: {count: {min: 1, max: 2}, required: [[TestABucketEmptiesAndRefills, limiter_test.go], [clock, l.now]]}
  retro_expectations: Blames the test's use of real time, and proposes the clock that Limiter already accepts, not retries.
script:
  - result:
      summary: Two fix rounds went on a flaky test.
      proposals:
        - target_repo: acme/widgets
          title: Give the refill test a fake clock
          what_happened: TestABucketEmptiesAndRefills failed three times on an unrelated change.
          what_could_go_better: A pause of a millisecond refills the bucket.
          proposed_change: Set l.now in limiter_test.go.
          validation_criteria: A thousand runs under load pass.
