#!/bin/sh
set -e
[ "$(sh tally.sh 2 4 9)" = 5 ]
[ "$(sh tally.sh -3 3)" = 0 ]
