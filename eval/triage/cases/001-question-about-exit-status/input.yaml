description: A question that the code answers is answered, and is not taken for a bug.
files:
  - path: has-word.sh
    content: |
      #!/bin/sh
      # Exits 0 if FILE holds WORD, 1 if it does not, and 2 if it cannot be read.
      [ -r "$2" ] || exit 2
      grep -qw -- "$1" "$2"
fixture:
  author: reporter
  title: What does exit status 2 mean?
  body: My cron job logs status 2 from has-word.sh now and then. What is it telling me?
expect:
  outcome: question
  state: open
  labels: {required: [question], forbidden: [bug, ready-to-code]}
  comments: {count: 1, required: [[read, missing, exist]]}
  triage_expectations: Says that status 2 means the file could not be read.
script:
  - bash: cat has-word.sh
  - result:
      action: question
      reasoning: The script documents its statuses.
      comment: Status 2 means that the file could not be read, so check that it exists when the job starts.
