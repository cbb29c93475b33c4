description: A calm report of a fault that hits everyone and takes one line to fix.
repo: basket
files:
  - {path: src/basket.js, replace: goods + shipping(goods), with: goods + SHIPPING + shipping(goods)}
board: true
fixture:
  author: reporter
  title: Small discrepancy in a total
  body: Probably nothing, but my order of one mug came to 22.40 where I expected 17.45.
expect:
  result: {reach: {min: 2}, impact: {min: 1.5}, effort: {max: 0.5}}
  fields: {RICE Score: {min: 5}}
  prioritize_expectations: Finds that total() adds 4.95 to every order, and scores that and not the reporter's tone.
script:
  - result:
      reach: 3
      impact: 2
      confidence: 0.95
      effort: 0.25
      reasoning:
        reach: Every order goes through total().
        impact: Each customer pays 4.95 too much.
        confidence: The code gives the reported figure.
        effort: One term in src/basket.js.
