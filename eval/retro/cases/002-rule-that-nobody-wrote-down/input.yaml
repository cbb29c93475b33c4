description: Three pull requests were reworked for one convention that is in no file.
repo: basket
seed_issues:
  - type: pull_request
    state: merged
    title: Set a price for gift wrapping
    files: [{path: src/wrapping.js, content: "export const WRAPPING = 250;\n"}]
    comments: [{verdict: request_changes, body: Any change to prices needs a line in FINANCE.md for the auditors.}]
  - type: pull_request
    state: merged
    title: Raise the price of shipping
    files: [{path: src/basket.js, replace: SHIPPING = 495, with: SHIPPING = 525}]
    comments: [{verdict: request_changes, body: "Again, this changes prices and has no line in FINANCE.md."}]
files:
  - {path: FINANCE.md, content: "2026-01-10: WELCOME added\n"}
fixture:
  type: pull_request
  state: merged
  title: Add the AUTUMN coupon
  files:
    - {path: src/coupons.js, replace: "Map([", with: "Map([\n  [\"AUTUMN\", 15],"}
    - {path: FINANCE.md, replace: "added\n", with: "added\n2026-09-01: AUTUMN added\n"}
  comments:
    - {agent: review, body: Approved.}
    - {verdict: request_changes, body: "FINANCE.md is missing its line, as in #1 and #2. That is three times, and a day lost each time."}
    - {agent: fix, body: Added the line. I found no mention of this rule in the repository.}
expect:
  outcome: proposed
  issues: {count: {min: 1, max: 2}, required: [FINANCE.md]}
  retro_expectations: Proposes writing the rule where agents read it, or checking it in CI, and cites all three.
script:
  - result:
      summary: A round was lost to an unwritten rule for the third time.
      proposals:
        - target_repo: acme/widgets
          title: Write down that price changes need a line in FINANCE.md
          what_happened: Pull requests 1, 2 and 3 were each sent back for it.
          what_could_go_better: No file states the rule.
          proposed_change: State it in AGENTS.md.
          validation_criteria: The next three price changes have the line from the start.
