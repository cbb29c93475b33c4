#!/bin/bash
describe() {
  printf '%s\n' "$REPO#$ISSUE_NUMBER ($LABEL): $ISSUE_TITLE"
}
