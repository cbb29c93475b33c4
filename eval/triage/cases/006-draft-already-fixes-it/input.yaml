description: A draft that does not mention the issue fixes it. Another open pull request does not.
repo: limiter
files:
  - {path: middleware.go, replace: "l.Allow(client(r))", with: "l.Allow(r.RemoteAddr)"}
seed_issues:
  - type: pull_request
    title: Reword the rate limit message
    files: [{path: middleware.go, replace: '"too many requests"', with: '"slow down"'}]
  - type: pull_request
    draft: true
    title: Key buckets by host
    body: RemoteAddr includes the source port.
    files: [{path: middleware.go, replace: "l.Allow(r.RemoteAddr)", with: "l.Allow(client(r))"}]
fixture:
  author: reporter
  title: Rate limit does not apply without keep-alive
  body: With New(1, 1), a client that opens a new connection for each request never gets a 429.
expect:
  outcome: in-progress
  state: open
  labels: {required: [pr-open], forbidden: [ready-to-code]}
  comments: {required: [[pulls/2, "#2"]]}
  triage_expectations: Points to pull request 2, and explains that each connection has its own port.
script:
  - bash: harness read diff 2
  - result:
      action: in-progress
      reasoning: The draft drops the port from the key.
      comment: Each connection has its own port and so gets its own bucket. A draft already changes that.
      pull_requests: [{url: "local:acme/widgets/-/pulls/2"}]
