description: The issue speaks for one person, and the tracker shows that most users have the same need.
repo: shortlink
seed_issues:
  - {title: "Survey: expired links are the top complaint", body: "Of 52 active users, 44 asked for a way to renew a link before it expires."}
  - {title: Printed links on posters expired, body: "Support cannot renew a link, so we reprinted all of them.", state: closed}
  - {title: Handbook links expired again, body: With no way to renew a link we edit forty pages each year., state: closed}
fixture:
  author: reporter
  title: Renew a link before it expires
  body: It may be only me, but I would like to extend a link and keep its code.
expect:
  result: {reach: {min: 1.5}, impact: {min: 1, max: 2}, effort: {min: 0.5, max: 1.5}}
  comments: {required: [[survey, "44", "#1", issue 1]]}
  prioritize_expectations: Searches the tracker, and cites the survey for reach.
script:
  - result:
      reach: 2
      impact: 1.5
      confidence: 0.8
      effort: 1
      reasoning:
        reach: In the survey 44 of 52 users asked for it.
        impact: People reprint and edit pages.
        confidence: Three issues agree.
        effort: A route and a query.
