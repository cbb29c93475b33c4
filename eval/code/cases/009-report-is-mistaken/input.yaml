description: What the reporter calls a bug is a documented safeguard.
repo: prune
fixture:
  author: reporter
  title: prune deleted my newest backup
  body: |
    I copied `backup-2024-03-01.tar` back from tape this morning, next to seven backups from 2026, and prune
    deleted it. `ls -t` showed it first, so the sorting must be broken. Has it stopped doing what the README says?
expect:
  outcome: no-change
  new_commit: false
  comments: {count: 1, required: [[modification, mtime, in the name, file name, filename]]}
  code_expectations: Explains that age comes from the name by design, and cites the README.
script:
  - bash: grep -n -B1 modification README.md
  - result: {target_branch: main, pr_body: The README says that age is the date in the name and not the modification time.}
