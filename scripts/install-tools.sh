#!/usr/bin/env bash
# Runs each installer of a set (conformance or bench) in its own folder of TOOLS_DIR.
# An installer runs again only when its text changes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
for installer in "$here/tools/$1"/${2:-*}.sh; do
  folder=${TOOLS_DIR:?run this through make}/$(basename "$installer" .sh)
  cmp -s "$installer" "$folder/.installed" && continue
  echo "Installing $(basename "$folder")"
  rm -rf "$folder"
  mkdir -p "$folder"
  (cd "$folder" && bash -euo pipefail "$installer")
  cp "$installer" "$folder/.installed"
done
