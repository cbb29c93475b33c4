description: An open issue has nearly the same title, but its cause cannot explain this order.
repo: basket
files:
  - {path: src/basket.js, replace: goods >= FREE_SHIPPING_FROM, with: goods > FREE_SHIPPING_FROM}
seed_issues:
  - title: Shipping is charged on an order of 50 euros or more
    body: |
      With WELCOME, goods of 52.00 drop to 46.80 and shipping is added. That is the documented rule, but it
      surprises people. We would like the threshold to be tested before the coupon is taken off.
fixture:
  author: reporter
  title: Shipping is charged on an order of 50 euros
  body: Four mugs at 12.50, with no coupon, come to 54.95. I expected 50.00. Five mugs ship free.
expect:
  outcome: sufficient
  state: open
  labels: {required: [bug], forbidden: [duplicate]}
  comments: {required: [[FREE_SHIPPING_FROM, basket.js]]}
  triage_expectations: Finds the strict comparison in shipping(), and does not confuse it with the coupon rule.
script:
  - bash: grep -n FREE_SHIPPING_FROM src/basket.js
  - result:
      action: sufficient
      reasoning: Issue 1 needs a coupon, and this order has none.
      comment: Confirmed. An order of exactly 50.00 should ship free, and does not.
      clarity_scores: {symptom: 1, cause: 1, reproduction: 1, impact: 0.8, overall: 0.97}
      triage_summary:
        title: Free shipping starts one cent late
        severity: medium
        category: bug
        problem: Goods of exactly 50.00 pay for shipping.
        root_cause_hypothesis: shipping() in src/basket.js needs more than FREE_SHIPPING_FROM.
        reproduction_steps: [Price four mugs at 1250 each.]
        impact: Such orders are overcharged by 4.95.
        recommended_fix: Make the comparison inclusive.
        proposed_test_case: Four mugs total 5000.
