#!/bin/sh
set -eu

usage() {
    echo "usage: prune.sh [-n] [-k COUNT] DIR" >&2
    exit 2
}

newest_first() {
    printf '%s\n' backup-????-??-??*.tar | LC_ALL=C sort -r
}

keep=7
dry_run=false
while getopts nk: option; do
    case $option in
        n) dry_run=true ;;
        k) keep=$OPTARG ;;
        *) usage ;;
    esac
done
shift $((OPTIND - 1))
[ $# -eq 1 ] || usage
[ -n "$1" ] || usage
case $keep in '' | 0* | *[!0-9]*) usage ;; esac

cd -- "$1" || exit 1
newest_first | tail -n "+$((keep + 1))" | while IFS= read -r file; do
    printf '%s\n' "$file"
    "$dry_run" || rm -f -- "$file"
done
