#!/bin/sh
# Each command has a log of its own, so that output does not interleave.
start() {
  { sh -c "$2" >"$TMPDIR/$1.log" 2>&1 || printf '%s exited with status %s.\n' "$2" $? >"$TMPDIR/$1.failed"; } &
}

report() {
  wait
  status=0
  for failed in "$TMPDIR"/command-*.failed; do
    [ -e "$failed" ] || continue
    tail -n 40 "${failed%.failed}.log"
    cat "$failed"
    status=1
  done
  exit $status
}
