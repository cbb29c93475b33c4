#!/usr/bin/env bash
# Runs pr-review or issue-health, from the inputs that Flipt's actions take.
set -euo pipefail
fail() {
  echo "::error::$1"
  exit 2
}
case ${INPUT_PR_NUMBER:+pull}${INPUT_ISSUE_NUMBER:+issue} in
  pull) agent=pr-review item=pull/$INPUT_PR_NUMBER ;;
  issue) agent=issue-health item=issues/$INPUT_ISSUE_NUMBER ;;
  *) fail "these inputs need one of pr-number and issue-number" ;;
esac
[[ -z ${INPUT_OVERRIDE_MODE:-} ]] || export {REVIEW,ISSUE_HEALTH}_OVERRIDE_MODE="$INPUT_OVERRIDE_MODE"
[[ -z ${INPUT_COMMENT_MODE:-} ]] || export ISSUE_HEALTH_COMMENT_MODE=$INPUT_COMMENT_MODE
[[ -z ${INPUT_LABEL_MODE:-} ]] || export ISSUE_HEALTH_LABEL_MODE=$INPUT_LABEL_MODE

config=$(mktemp -d "$RUNNER_TEMP/harness-config.XXXXXX")
cp -R .harness "$config"
overrides=./${INPUT_LOCAL_CONFIG_DIR:-.agents}
if [[ -d $overrides ]]; then
  cp -R "$overrides/." "$config/.agents"
elif [[ $overrides != ./.agents ]]; then
  fail "local-config-dir names no folder of the default branch"
fi
exec "$RUNNER_TEMP/harness-bin/harness" run "$agent" "$GITHUB_SERVER_URL/${INPUT_REPO:-$GITHUB_REPOSITORY}/$item" --config "$config" "$@"
