description: A new option, which must work with the existing ones and be documented.
repo: prune
fixture:
  title: Add -p PREFIX
  body: |
    Our database dumps are named `db-YYYY-MM-DD.tar`, and share a folder with the ordinary backups.
    `-p db` should prune those and leave the others alone. The default stays `backup`.
expect:
  outcome: pull-request
  expected_files: [prune.sh, README.md]
  tests:
    run: |
      set -ex
      dir=$(mktemp -d)
      for name in db backup db-old; do touch "$dir/$name-2026-01-01.tar" "$dir/$name-2026-01-02.tar"; done
      test "$(sh prune.sh -n -p db -k 1 "$dir")" = db-2026-01-01.tar
      test -e "$dir/db-2026-01-01.tar"
      sh prune.sh -k 1 -p db "$dir"
      test ! -e "$dir/db-2026-01-01.tar"
      test "$(ls "$dir" | wc -l)" -eq 5
      test "$(sh prune.sh -k 1 "$dir")" = backup-2026-01-01.tar
  code_expectations: Adds the option in POSIX shell, with the usage line, the README and a test.
script:
  - bash: |
      sed -i -e 's/ backup-????/ "$prefix"-????/' -e 's/getopts nk:/getopts nk:p:/' \
        -e '/^keep=7/a prefix=backup' -e '/k) keep=/a\        p) prefix=$OPTARG ;;' prune.sh
      sed -i 's/\[-k COUNT\]/& [-p PREFIX]/' prune.sh README.md
      sed -i '/^| `-n`/a | `-p PREFIX` | What names start with, in place of `backup` |' README.md
      sh test.sh && git commit -qam 'Add -p to choose the prefix'
  - result: {target_branch: main, pr_body: Adds -p. The existing tests pass.}
