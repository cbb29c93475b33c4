#!/bin/sh
# Saves the issue for the agent, and skips one that the team has already declined.
set -eu
issue=$FULLSEND_DIR/issue.json
fullsend issues get --tracker "$FULLSEND_FORGE" --project "$REPO_FULL_NAME" --number "$ISSUE_NUMBER" >"$issue"
if grep -q "\"labels\":\[[^]]*\"$SKIP_LABEL\"" "$issue"; then
  printf 'skipped=true\nreason=the issue is labelled %s\n' "$SKIP_LABEL" >>"$FULLSEND_PRESCRIPT_OUTPUT"
fi
