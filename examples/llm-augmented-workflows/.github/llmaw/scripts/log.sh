#!/bin/bash
printf '%s\n' "$REPO#$ISSUE_NUMBER ($LABEL): $ISSUE_TITLE" >>"$1"
