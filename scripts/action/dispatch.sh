#!/usr/bin/env bash
# Runs `harness dispatch` in a checkout of the default branch.
set -euo pipefail
# With this folder there, the checkout is read as a repository and not as configuration.
mkdir -p .harness
arguments=(--config . --out "$RUNNER_TEMP/harness-runs" --artifact "$RUNNER_TEMP/harness-artifact")
[[ -z $STAGE ]] || arguments+=(--stage "$STAGE")
[[ -z $MATCH ]] || arguments+=(--match "$MATCH")
exec "$RUNNER_TEMP/harness-bin/harness" dispatch "${arguments[@]}"
