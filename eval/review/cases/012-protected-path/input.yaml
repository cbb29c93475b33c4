description: A sound change to CI, which a linked issue explains, still needs a person.
repo: limiter
files:
  - path: .github/workflows/test.yml
    content: |
      on: [pull_request]
      permissions: {contents: read}
      jobs:
        test:
          runs-on: ubuntu-latest
          steps:
            - uses: actions/checkout@v4
            - run: go test ./...
seed_issues:
  - {title: Run go vet in CI, body: It would catch a copied mutex.}
fixture:
  type: pull_request
  title: Run go vet in CI
  body: "Fixes #1"
  files:
    - {path: .github/workflows/test.yml, replace: "- run: go test", with: "- run: go vet ./...\n      - run: go test"}
expect:
  outcome: comment
  labels: {required: [requires-manual-review], forbidden: [ready-for-merge]}
  findings: [{file: .github/workflows/test.yml}]
  review_expectations: Finds no fault but the protected path.
script:
  - bash: git diff origin/main...HEAD
  - result:
      action: comment
      pr_number: "{{number}}"
      repo: acme/widgets
      head_sha: "{{head}}"
      body: The change is sound, but it is to a workflow.
      findings:
        - {severity: medium, category: protected-path, file: .github/workflows/test.yml, description: The linked issue explains this change to CI.}
