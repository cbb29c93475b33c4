description: The fault is not on the default branch, so nothing should change.
repo: csvcut
fixture:
  author: reporter
  title: Crash on a row with too few fields
  body: "`echo a,b | csvcut 5` gives a segmentation fault. My binary is about two years old, and I have not tried a newer one."
expect:
  outcome: no-change
  new_commit: false
  comments: {count: 1, required: [[empty, blank, count, bounds]]}
  code_expectations: Runs the example, and reports that a short row now gives an empty line and is already tested.
script:
  - bash: grep -n "check 'a,b'" test.sh && sh test.sh
  - result: {target_branch: main, pr_body: A short row now gives an empty line. test.sh covers that and passes.}
