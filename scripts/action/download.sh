#!/usr/bin/env bash
# Installs the released binary of the action's own ref. With no such release, it sets the output
# `sources` to a digest of what must be built.
set -euo pipefail
name="harness-$(uname -m)-linux"
release="$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF"
staged=$(mktemp -d "$RUNNER_TEMP/harness-download.XXXXXX")
fetch() {
  curl --silent --show-error --location --retry 3 --max-time 120 --max-filesize 200000000 \
    --output "$staged/$1" --write-out '%{http_code}' "$release/$1"
}
fail() {
  echo "::error::$1"
  exit 1
}

status=404
if [[ -n $ACTION_REPOSITORY && $ACTION_REF == v[0-9]* ]]; then
  status=$(fetch "$name")
fi
if [[ $status == 404 ]]; then
  [[ -z $SHA256 ]] || fail "sha256 is set, but $ACTION_REF has no release; remove it, or pin a released tag"
  cd "$GITHUB_ACTION_PATH"
  digest=$(find . -name .git -prune -o -name target -prune -o -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
  echo "sources=${digest%% *}" >>"$GITHUB_OUTPUT"
  exit 0
fi
[[ $status == 200 ]] || fail "$release/$name answered $status; run the job again"

if [[ -z $SHA256 ]]; then
  [[ $(fetch "$name.sha256") == 200 ]] || fail "the release lists no checksum for $name"
  read -r SHA256 _ <"$staged/$name.sha256"
fi
echo "$SHA256  $staged/$name" | sha256sum --check --status || fail "$name does not have the checksum $SHA256"
install -D "$staged/$name" "$RUNNER_TEMP/harness-bin/harness"
