#!/usr/bin/env bash
# Prints a linker script that gathers each module that a sandbox's supervisor runs.
# Usage: measure.sh RELEASE-BINARY-WITH-SYMBOLS
set -euo pipefail
export LC_ALL=C
binary=$(realpath "$1")
here=$(cd "$(dirname "$0")" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$stage"

cc -shared -fPIC -o trace.so "$here/trace.c"
nm --defined-only "$binary" | awk '$2 ~ /^[tT]$/ && $3 ~ /^_(ZN|R)/ { print $1, $3 }' | sort >functions
cut -d' ' -f1 functions | uniq >offsets
cat "$here/../../policies/read-only.yaml" - >policy.yaml <<'END'
network_policies: {sample: {endpoints: [{host: localhost, port: 443, protocol: rest, access: read-only}]}}
END
sed -i 's/binaries: *\[/&curl, /' policy.yaml
for backend in namespaces landlock; do
  # The proxy refuses this itself, after the TLS handshake.
  LD_PRELOAD=$stage/trace.so "$binary" sandbox --policy policy.yaml --backend $backend -- \
    curl --silent --output /dev/null --noproxy '' --request POST https://localhost/ 2>/dev/null
done

echo '/* Written by make layout. See build.rs. */'
echo 'SECTIONS { .text.supervisor : { *('
echo '.text.*harness_sandbox*'
# An older symbol is _ZN and then names, each after its length; two give a module or a method.
# A newer one starts with _R, and is kept whole but for the parts that differ between builds.
sort -u hits | join - functions | awk '$2 ~ /^_R/ {
  gsub(/Cs[0-9A-Za-z]+_|B[0-9A-Za-z]?[0-9A-Za-z]?_|[.].*/, "*", $2)
  gsub(/[*]+/, "*", $2)
  print ".text.*" $2
  next
} {
  end = 4
  for (names = 0; names < 2; names++) {
    size = substr($2, end) + 0
    if (substr($2, end) !~ /^17h[0-9a-f]+E/) end += length(size) + size
  }
  print ".text.*" substr($2, 1, end - 1) "*"
}' | sort -u
echo ') } } INSERT BEFORE .text;'
