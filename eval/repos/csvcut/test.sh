#!/bin/sh
set -eu
cc -Wall -o csvcut main.c csv.c

# check ROW EXPECTED ARGUMENT...
check() {
    row=$1 expected=$2
    shift 2
    actual=$(printf '%s\n' "$row" | ./csvcut "$@")
    [ "$actual" = "$expected" ] || { echo "FAIL: $row gave $actual, not $expected"; exit 1; }
}

check 'a,b,c' b 2
check 'a,"b,c",d' 'b,c' 2
check 'a;b' a -d ';' 1
check 'a,b' '' 3
echo ok
