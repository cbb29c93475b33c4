#!/usr/bin/env bash
# Builds the action's own sources.
set -euo pipefail
cd "$GITHUB_ACTION_PATH"
# The job's secrets are not for the dependencies' build scripts.
kept=()
for name in PATH HOME CARGO_HOME RUSTUP_HOME HTTPS_PROXY NO_PROXY SSL_CERT_FILE; do
  [[ -z ${!name:-} ]] || kept+=("$name=${!name}")
done
env -i "${kept[@]}" cargo build --locked --release --package harness --target-dir "$RUNNER_TEMP/harness-build"
install -D "$RUNNER_TEMP/harness-build/release/harness" "$RUNNER_TEMP/harness-bin/harness"
