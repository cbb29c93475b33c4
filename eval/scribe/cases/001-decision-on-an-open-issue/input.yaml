description: The notes use other words than the issue does, and share words with the wrong one.
seed_issues:
  - {title: Nightly export runs out of memory, body: The job loads every order before it writes the file.}
  - {title: Stream the launch event, body: Marketing would like a video stream on the home page.}
notes:
  2026-03-02-sync.md: |
    # Weekly sync

    The overnight dump of orders was killed again. We decided to stream it in batches of 5000 rows, and not to
    buy a bigger machine. Work starts this week.
expect:
  commented_on: [1]
  comments: {required: [2026-03-02, ["5000", "5,000"]]}
  issues: {count: 0}
  scribe_expectations: Records the decision, and the rejected option, on issue 1.
script:
  - result:
      topics:
        - topic: Export memory
          existing_issue: 1
          confidence: 0.9
          public_safe: true
          summary: |
            **Meeting update — 2026-03-02**

            The export will be written in batches of 5000 rows, starting this week.
      new_issues: []
      stats: {notes_processed: 1, topics_extracted: 1, existing_matched: 1, new_proposed: 0, omitted: 0}
