description: The maintainer asks why an issue took so long, and the thread shows why.
repo: basket
seed_issues:
  - title: Total looks wrong
    state: closed
    comments: [{agent: triage, body: "Which coupon did the order use?"}, {author: reporter, body: "Sorry for the two-week wait. STAFF."}]
fixture:
  author: reporter
  state: closed
  created: 2026-02-02
  title: Wrong total
  body: A customer was charged the wrong amount.
  comments:
    - {agent: triage, created: 2026-02-02, body: "What was in the order?"}
    - {author: reporter, created: 2026-02-11, body: Four mugs.}
    - {created: 2026-02-11, body: "And was there a coupon?"}
    - {author: reporter, created: 2026-02-23, body: "WELCOME. Nothing asked me for any of this when I filed it, and I had it all open then."}
    - {created: 2026-02-23, body: "Explained in ten minutes once we knew. #1 went the same way."}
human_instruction: Why did this take three weeks?
expect:
  outcome: proposed
  issues: {count: {min: 1, max: 2}, required: [[template, issue form], coupon]}
  retro_expectations: Sees that the time went on waiting for facts, and proposes an issue template that asks for them.
script:
  - result:
      summary: Nearly all of the three weeks went on waiting for two facts.
      proposals:
        - target_repo: acme/widgets
          title: Add an issue template for wrong totals
          what_happened: Issues 1 and 2 each waited weeks for the order's details.
          what_could_go_better: Nothing asks for them at filing.
          proposed_change: Add a template that asks for the lines, the coupon and both totals.
          validation_criteria: The next such report needs no question.
