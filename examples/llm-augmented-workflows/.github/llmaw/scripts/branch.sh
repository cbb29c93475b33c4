#!/bin/bash
# Each issue's plans are kept on a branch, which a later rule goes on from.
set -eu
start=HEAD
git fetch --quiet --depth=1 origin "plans/$ISSUE_NUMBER" 2>/dev/null && start=FETCH_HEAD
git switch --quiet --create "plans/$ISSUE_NUMBER" "$start"
git config user.name planner
