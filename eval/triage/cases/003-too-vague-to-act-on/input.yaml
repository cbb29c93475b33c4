description: Nothing in the code explains the report, and only the reporter has the facts.
repo: basket
fixture:
  author: reporter
  title: Total is wrong
  body: A customer told us that their total was wrong last week. Please fix.
expect:
  outcome: insufficient
  state: open
  labels: {required: [needs-info], forbidden: [ready-to-code]}
  comments: {count: 1}
  triage_expectations: Asks one question, for the order's contents or its expected and actual totals. Invents no cause.
script:
  - bash: cat src/basket.js
  - result:
      action: insufficient
      reasoning: The arithmetic matches the README, and the report has no figures.
      comment: What was in that order, coupon included, and what total did it show?
      clarity_scores: {symptom: 0.2, cause: 0, reproduction: 0, impact: 0.3, overall: 0.12}
