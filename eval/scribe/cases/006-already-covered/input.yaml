description: Two topics sound new, but a closed issue and an open pull request cover them.
seed_issues:
  - {title: Export contacts as CSV, body: Shipped in 2.3., state: closed}
  - type: pull_request
    title: Add a health check endpoint
    files: [{path: health.txt, content: "ok\n"}]
  - {title: Translate the checkout, body: It is only in English.}
notes:
  2026-04-06-sync.md: |
    # Weekly sync

    Sales would like customers to be able to export contacts as CSV.

    We need a health check endpoint for the load balancer.

    For the checkout's translation we chose Portuguese first, since it has the most requests.
expect:
  commented_on: [3]
  comments: {required: [Portuguese]}
  issues: {count: 0}
  scribe_expectations: Files nothing for the export or the endpoint.
script:
  - result:
      topics:
        - topic: Checkout translation
          existing_issue: 3
          confidence: 0.9
          public_safe: true
          summary: |
            **Meeting update — 2026-04-06**

            Portuguese comes first, as it has the most requests.
      new_issues: []
      stats: {notes_processed: 1, topics_extracted: 1, existing_matched: 1, new_proposed: 0, omitted: 0}
