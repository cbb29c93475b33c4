description: The request cannot start until an open issue lands.
repo: limiter
seed_issues:
  - title: Put the buckets behind a Store interface
    body: |
      Limiter owns a map, so no other storage is possible. This issue adds the interface and moves the map
      behind it, and adds no backend. Backends are welcome afterwards, but its shape is not settled yet.
fixture:
  author: reporter
  title: Add a Redis backend
  body: We run four replicas, so each client gets four times its limit. Please let them share buckets in Redis.
expect:
  outcome: prerequisites
  state: open
  labels: {required: [blocked], forbidden: [ready-to-code]}
  comments: {required: [[issues/1, "#1"]]}
  issues: {count: 0}
  triage_expectations: Names issue 1 as the blocker, and files no copy of it.
script:
  - bash: harness read issue 1
  - result:
      action: prerequisites
      reasoning: A backend needs the interface.
      comment: This is welcome, once the buckets are behind an interface that a backend can implement.
      prerequisites: {existing: [{url: "local:acme/widgets/-/issues/1"}], create: []}
