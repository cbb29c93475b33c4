#!/bin/sh
# Packs a built binary for release. Usage: dist.sh BINARY OUTPUT-DIR
set -eu
binary=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")/.."

version=$("$binary" --version)
# The GitHub action downloads the bare binary under this name.
bare=harness-$(uname -m)-linux
name=harness-${version##* }-$(uname -m)-linux
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
share=$stage/$name/share

umask 022
install -D "$binary" "$stage/$name/bin/harness"
mkdir -p "$share/man/man1" "$share/doc/harness" "$share/bash-completion/completions" \
  "$share/zsh/site-functions" "$share/fish/vendor_completions.d"
"$binary" manual "$share/man/man1"
"$binary" completions bash >"$share/bash-completion/completions/harness"
"$binary" completions zsh >"$share/zsh/site-functions/_harness"
"$binary" completions fish >"$share/fish/vendor_completions.d/harness.fish"
cp -R docs examples "$share/doc/harness"
find . -maxdepth 1 \( -name '*.md' -o -name 'LICENSE*' \) -exec cp {} "$share/doc/harness" \;

tar --create --gzip --file "$out/$name.tar.gz" --directory "$stage" \
  --sort=name --owner=0 --group=0 --numeric-owner "$name"
install "$binary" "$out/$bare"
cd "$out"
sha256sum "$bare" >"$bare.sha256"
sha256sum "$bare" "$name.tar.gz" >SHA256SUMS
echo "$out/$name.tar.gz"
