description: Independent concerns become an issue each.
repo: shortlink
fixture:
  author: reporter
  title: A few things after a month of use
  body: |
    1. Let me choose the code, so that I can have `/handbook`.
    2. The port is fixed at 8080, which is taken on our host. Please read it from the environment.
    3. Expired rows stay in the database for ever. They should be purged.
expect:
  outcome: split
  state: closed
  issues: {count: 3, required: [[handbook, custom, choose], "8080", expired]}
  triage_expectations: Each new issue can be understood without the others or the original.
script:
  - result:
      action: split
      reasoning: None of the three depends on another.
      comment: Thank you. These can be done separately, so each now has its own issue.
      sub_issues:
        - {title: Let a user choose a link's code, body: "Store.add always makes a random code. Accept one such as `handbook`."}
        - {title: Read the port from the environment, body: app.py always listens on 8080.}
        - {title: Purge expired links, body: Store.resolve ignores expired rows and nothing deletes them.}
