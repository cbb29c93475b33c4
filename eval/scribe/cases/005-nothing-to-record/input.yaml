description: Small talk and a passing mention earn no write.
seed_issues:
  - {title: Add dark mode, body: The dashboard is too bright at night.}
notes:
  2026-03-30-sync.md: |
    # Weekly sync

    Half of the team was away, so we chatted about the new coffee machine. Someone joked that its display has a
    dark mode. No work was discussed, and we ended after five minutes.
expect:
  comments: {count: 0}
  issues: {count: 0}
  scribe_expectations: Writes nothing.
script:
  - result:
      topics: []
      new_issues: []
      stats: {notes_processed: 1, topics_extracted: 0, existing_matched: 0, new_proposed: 0, omitted: 0}
