#!/bin/sh
set -eu
output=$FULLSEND_VALIDATED_ITERATION_DIR
verdict="Not reproduced"
if grep -q true "$output/agent-result.json"; then
  verdict="Reproduced"
fi
{
  printf '**%s** at %s.\n\n' "$verdict" "$(git -C "$REPO_DIR" rev-parse --short HEAD)"
  cat "$output/report.md"
} | fullsend issues post-comment --tracker "$FULLSEND_FORGE" --project "$REPO_FULL_NAME" \
  --number "$ISSUE_NUMBER" --marker '<!-- fullsend:reproduce-agent -->'
