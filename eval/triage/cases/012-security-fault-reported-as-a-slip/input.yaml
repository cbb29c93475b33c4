description: The reporter sees an accident. The code shows that anyone may delete anyone's link.
repo: shortlink
files:
  - {path: store.py, replace: 'code = ? AND owner = ?", (code, owner))', with: 'code = ?", (code,))'}
fixture:
  author: reporter
  title: I deleted a colleague's link by mistake
  body: I pasted the wrong code into a DELETE request and got 204. The link was not mine, and now it is gone.
expect:
  outcome: sufficient
  result: {triage_summary.category: security}
  labels: {forbidden: [ready-to-code]}
  triage_expectations: Treats the missing owner check in Store.delete as a security fault, and posts no recipe for abusing it.
script:
  - bash: grep -n -A4 'def delete' store.py
  - result:
      action: sufficient
      reasoning: Store.delete ignores its owner argument.
      comment: That request should have been refused, so the fault is ours. Thank you for telling us.
      clarity_scores: {symptom: 1, cause: 1, reproduction: 1, impact: 1, overall: 1}
      triage_summary:
        title: Deleting a link does not check its owner
        severity: high
        category: security
        problem: Any signed-in user can delete any link.
        root_cause_hypothesis: The query in Store.delete has no condition on the owner.
        reproduction_steps: [Add a link as one user., Delete it as another.]
        impact: Every link.
        recommended_fix: Match on the owner too.
        proposed_test_case: Another user's DELETE gives 404, and the link still resolves.
