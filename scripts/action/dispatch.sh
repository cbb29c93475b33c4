#!/usr/bin/env bash
# Runs `harness dispatch` in a checkout of the default branch.
set -euo pipefail
# With this folder there, the checkout is read as a repository and not as configuration.
mkdir -p .harness
arguments=()
[[ -z ${INPUT_MODEL:-} ]] || arguments+=(--model "$INPUT_MODEL")
flipts=${INPUT_PR_NUMBER:-}${INPUT_ISSUE_NUMBER:-}${INPUT_REPO:-}${INPUT_OVERRIDE_MODE:-}
flipts+=${INPUT_LOCAL_CONFIG_DIR:-}${INPUT_COMMENT_MODE:-}${INPUT_LABEL_MODE:-}
[[ -z $flipts ]] || exec "$(dirname "$0")/flipt.sh" "${arguments[@]}"
arguments+=(--config . --out "$RUNNER_TEMP/harness-runs" --artifact "$RUNNER_TEMP/harness-artifact")
[[ -z $STAGE ]] || arguments+=(--stage "$STAGE")
[[ -z $MATCH ]] || arguments+=(--match "$MATCH")
exec "$RUNNER_TEMP/harness-bin/harness" dispatch "${arguments[@]}"
