#!/bin/sh
# The schema covers the result. This covers the report beside it.
set -eu
for heading in Steps Outcome; do
  if ! grep -qs "^## $heading" output/report.md; then
    echo "report.md needs the heading '## $heading'."
    exit 1
  fi
done
