description: Missing evidence belongs in confidence.
repo: shortlink
fixture:
  author: reporter
  title: Something odd now and then
  body: Someone mentioned that a link did something unexpected once. I do not know who, which link, or what it did.
expect:
  result: {confidence: {max: 0.4}}
  prioritize_expectations: Gives a low confidence, and invents no cause.
script:
  - result:
      reach: 0.5
      impact: 1
      confidence: 0.1
      effort: 1
      reasoning:
        reach: One report at second hand.
        impact: Unknown.
        confidence: There is no symptom to check.
        effort: Unknown.
