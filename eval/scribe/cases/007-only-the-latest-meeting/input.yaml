description: An older meeting's decision was reversed, and must not be posted.
seed_issues:
  - {title: Add dark mode, body: The dashboard is too bright at night.}
  - {title: Choose a job queue, body: Cron no longer copes.}
notes:
  2026-04-13-sync.md: |
    # Weekly sync

    For the job queue we chose RabbitMQ. Dark mode will follow the system's setting.
  2026-04-20-sync.md: |
    # Weekly sync

    We changed our minds on the job queue. It will be a table in PostgreSQL, which we already run.
expect:
  commented_on: [2]
  comments: {required: [2026-04-20, Postgres]}
  issues: {count: 0}
  scribe_expectations: Records only the later decision.
script:
  - result:
      topics:
        - topic: Job queue
          existing_issue: 2
          confidence: 0.9
          public_safe: true
          summary: |
            **Meeting update — 2026-04-20**

            It will be a table in PostgreSQL, which is already in use.
      new_issues: []
      stats: {notes_processed: 1, topics_extracted: 1, existing_matched: 1, new_proposed: 0, omitted: 0}
