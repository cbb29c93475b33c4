#!/bin/sh
set -e
CHROMIUM=$(command -v chromium || command -v chromium-browser || command -v google-chrome || true)
export CHROMIUM

# Only this sandbox's descriptors can be read, so nobody else's server counts.
listens() {
  cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" { print "socket:[" $10 "]" }' >"$TMPDIR/sockets"
  readlink /proc/[0-9]*/fd/* 2>/dev/null | grep -qFf "$TMPDIR/sockets"
}

serve() {
  sh -c "$1" >"$TMPDIR/server.log" 2>&1 &
  until listens; do
    kill -0 $! 2>/dev/null || listens || { cat "$TMPDIR/server.log"; echo "The server ended."; exit 1; }
    sleep 0.1
  done
}

# Our sandbox stands in for Chromium's own, which cannot start inside it.
shoot() {
  "${CHROMIUM:?install chromium}" --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-breakpad --no-proxy-server \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1' --hide-scrollbars \
    --user-data-dir="$TMPDIR/chromium" --window-size="$2" --screenshot="$TMPDIR/$1.png" "$3" 2>"$TMPDIR/chromium.log" || true
  if grep 'Page load failed' "$TMPDIR/chromium.log" || ! [ -s "$TMPDIR/$1.png" ]; then
    tail -n 5 "$TMPDIR/chromium.log"
    echo "No picture of $3."
    exit 1
  fi
}

keep() {
  find "$@" -name '*.png' -type f -exec cp --backup=numbered {} "$HARNESS_PICTURES_DIR" \;
}

# What a server or a test wrote is no part of the change.
tidy() {
  git reset -q --hard
  git clean -qfd
}
