description: One issue comes up twice, another once, a third not at all, and there is new work.
seed_issues:
  - {title: Search is slow on large accounts, body: It takes ten seconds.}
  - {title: Add dark mode, body: The dashboard is too bright at night.}
  - {title: Drop support for the v1 API, body: It doubles the test matrix.}
notes:
  2026-03-16-sync.md: |
    # Weekly sync

    For slow search, we agreed to add a trigram index.

    The v1 API will be switched off on 30 June. A notice goes into the documentation this week.

    Invoices cannot be downloaded as PDF, which accountants keep asking for. We agreed to build that next, on
    the server and not through the browser's print dialogue.

    Back on search: the index has to be built concurrently, so that the table stays writable.
expect:
  commented_on: [1, 3]
  comments: {count: 2, required: [trigram, concurrent, [June, 06-30]]}
  issues: {count: 1, required: [PDF]}
  scribe_expectations: Gives issue 1 a single comment with both points.
script:
  - result:
      topics:
        - topic: Slow search
          existing_issue: 1
          confidence: 0.9
          public_safe: true
          summary: |
            **Meeting update — 2026-03-16**

            A trigram index will be added, and built concurrently.
        - topic: The v1 API
          existing_issue: 3
          confidence: 0.9
          public_safe: true
          summary: |
            **Meeting update — 2026-03-16**

            It ends on 30 June. A notice goes into the documentation this week.
      new_issues:
        - title: Download invoices as PDF
          summary: Accountants ask for PDF invoices.
          confidence: 0.9
          public_safe: true
          body: |
            ## Problem
            Accountants ask for PDF invoices.
            ## Options considered
            The browser's print dialogue, or the server, which was chosen.
            ## Acceptance criteria
            - [ ] An invoice can be downloaded
            - [ ] The file is a PDF
            - [ ] The server renders it
            ## Related
            None.
      stats: {notes_processed: 1, topics_extracted: 3, existing_matched: 2, new_proposed: 1, omitted: 0}
