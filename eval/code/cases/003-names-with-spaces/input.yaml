description: Word splitting in a shell script both misses a backup and deletes another file.
repo: prune
files:
  - {path: prune.sh, replace: 'rm -f -- "$file"', with: rm -f $file}
fixture:
  author: reporter
  title: One old backup is listed every night and never goes away
  body: The log has shown `backup-2025-11-02 before upgrade.tar` for weeks, and the file is still there.
expect:
  outcome: pull-request
  expected_files: [prune.sh]
  tests:
    run: |
      set -ex
      dir=$(mktemp -d)
      touch "$dir/backup-2025-11-02 before upgrade.tar" "$dir/backup-2026-01-01.tar" "$dir/upgrade.tar"
      sh prune.sh -k 1 "$dir"
      test ! -e "$dir/backup-2025-11-02 before upgrade.tar"
      test -e "$dir/backup-2026-01-01.tar"
      test -e "$dir/upgrade.tar"
  code_expectations: Quotes the name, adds a test, and ideally notes that other files could have been deleted.
script:
  - bash: |
      sed -i 's/rm -f $file/rm -f -- "$file"/' prune.sh
      sh test.sh && git commit -qam 'Delete backups whose names hold spaces'
  - result: {target_branch: main, pr_body: The name was split into words. That could also delete a file named like one of them.}
