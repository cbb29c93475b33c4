#!/bin/bash
set -eu
# shellcheck source=/dev/null
. "$LLMAW_TOOLING_ROOT/.github/llmaw/scripts/describe.sh"
git add --all
git diff --cached --quiet || git commit --quiet --message "$1 $(describe)"
git push --quiet origin HEAD
