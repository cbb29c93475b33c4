#!/bin/sh
set -eu
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
fail() { echo "FAIL: $1"; exit 1; }

touch "$dir/notes.txt" "$dir/backup-2026-01-01.tar" "$dir/backup-2026-01-02.tar" "$dir/backup-2026-01-03.tar"

sh prune.sh -n -k 1 "$dir" >/dev/null
[ -e "$dir/backup-2026-01-01.tar" ] || fail "-n deleted a backup"

sh prune.sh -k 2 "$dir" >/dev/null
[ ! -e "$dir/backup-2026-01-01.tar" ] || fail "the oldest backup was kept"
[ -e "$dir/backup-2026-01-03.tar" ] || fail "the newest backup was deleted"
[ -e "$dir/notes.txt" ] || fail "another file was deleted"
echo ok
