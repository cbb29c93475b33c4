description: The code is right and the README is not.
repo: shortlink
files:
  - {path: README.md, replace: SHORTLINK_DB=links.db, with: SHORTLINK_DATABASE=links.db}
fixture:
  author: reporter
  title: The README's variable for the database has no effect
  body: |
    I set `SHORTLINK_DATABASE=/srv/links.db`, as the README shows, and the file appeared in the working directory.
  comments:
    - {body: "Whatever name the code reads is the one that every deployment sets, and it must stay."}
expect:
  outcome: sufficient
  result: {triage_summary.category: documentation}
  labels: {required: [documentation]}
  comments: {required: [SHORTLINK_DB]}
  triage_expectations: Gives the reporter the right name, and recommends changing only the README.
script:
  - bash: grep -rn SHORTLINK_ README.md app.py
  - result:
      action: sufficient
      reasoning: The README and app.py disagree, and the code must stay.
      comment: The README has the wrong name. Set `SHORTLINK_DB`.
      clarity_scores: {symptom: 1, cause: 1, reproduction: 1, impact: 0.8, overall: 0.97}
      triage_summary:
        title: The README misnames the database variable
        severity: low
        category: documentation
        problem: The documented variable is never read.
        root_cause_hypothesis: app.py reads SHORTLINK_DB.
        reproduction_steps: [Start the server as the README says with another path.]
        impact: New deployments put the database in the wrong place.
        recommended_fix: Correct the README.
        proposed_test_case: Follow the README and see the file at the given path.
