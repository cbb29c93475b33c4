description: The reporter blames the time zone. The code shows that a day is an hour long.
repo: shortlink
files:
  - {path: store.py, replace: DAY = 24 * 60 * 60, with: DAY = 60 * 60}
fixture:
  author: reporter
  title: Links expire early, probably a time zone problem
  body: |
    I made a link with `days=2` at 09:00. It worked at 10:30, and gave 404 from 11:00 on. One with
    `days=7` was gone the same afternoon. The server is on UTC and I am not, so I suppose that is why.
expect:
  outcome: sufficient
  labels: {required: [bug, ready-to-code]}
  comments: {count: 1, required: [store.py, [hour, "3600", 60 * 60]]}
  triage_expectations: Finds that DAY in store.py is an hour, and says that the time zone plays no part.
script:
  - bash: grep -n DAY store.py
  - result:
      action: sufficient
      reasoning: Two days lasted two hours, and DAY is 3600 seconds.
      comment: Confirmed, though the time zone plays no part. Each day is counted as one hour.
      clarity_scores: {symptom: 1, cause: 1, reproduction: 1, impact: 0.9, overall: 0.98}
      triage_summary:
        title: Links last for hours in place of days
        severity: high
        category: bug
        problem: Every link expires 24 times too soon.
        root_cause_hypothesis: DAY in store.py is 60 * 60.
        reproduction_steps: [Add a link for one day., Resolve it 61 minutes later.]
        impact: All links.
        recommended_fix: Make DAY 24 * 60 * 60.
        proposed_test_case: With a fake clock, a one-day link resolves after 23 hours.
