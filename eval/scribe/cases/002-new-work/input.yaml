description: Concrete work that no issue covers becomes one.
seed_issues:
  - {title: Add dark mode, body: The dashboard is too bright at night.}
notes:
  2026-03-09-sync.md: |
    # Weekly sync

    Failed webhook deliveries are dropped, and two customers missed orders. We weighed a manual resend button
    against automatic retries, and agreed on retries with exponential backoff, for up to 24 hours.
expect:
  comments: {count: 0}
  issues: {count: 1, required: [webhook, backoff, Acceptance criteria]}
  scribe_expectations: Files one issue with both options and checkable criteria, and adds nothing of its own.
script:
  - result:
      topics: []
      new_issues:
        - title: Retry failed webhook deliveries
          summary: Failed deliveries are dropped.
          confidence: 0.9
          public_safe: true
          body: |
            ## Problem
            Failed deliveries are dropped.
            ## Options considered
            A resend button, or automatic retries, which were chosen.
            ## Acceptance criteria
            - [ ] A failed delivery is retried
            - [ ] Retries use exponential backoff
            - [ ] Retries stop after 24 hours
            ## Related
            None.
      stats: {notes_processed: 1, topics_extracted: 1, existing_matched: 0, new_proposed: 1, omitted: 0}
