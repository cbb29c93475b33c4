#!/bin/bash
# shellcheck source=/dev/null
. "$LLMAW_TOOLING_ROOT/.github/llmaw/scripts/describe.sh"
describe >>"$1"
