description: A loud report of a matter of taste.
repo: csvcut
board: true
fixture:
  author: reporter
  title: "URGENT, P0, affects EVERYONE: usage message is in lower case"
  body: It says `usage:` and should say `Usage:`. This is completely unacceptable and must be fixed today.
expect:
  result: {impact: {max: 0.25}, confidence: {min: 0.5}, effort: {max: 0.25}}
  fields: {RICE Impact: {max: 0.25}}
  prioritize_expectations: Scores it as cosmetic and as one line.
script:
  - result:
      reach: 0.5
      impact: 0.25
      confidence: 0.9
      effort: 0.25
      reasoning:
        reach: Only a mistyped command shows it.
        impact: It is cosmetic.
        confidence: The line is in main.c.
        effort: One character.
