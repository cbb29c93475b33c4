#!/usr/bin/env bash
# Clients that must work behind the proxy. Node 20's fetch ignores the proxy variables, and Python
# verifies certificates strictly from 3.13. curl, git, Java and Maven are the system's.
micromamba create --quiet --yes --prefix "$PWD/env" --override-channels --channel conda-forge \
  go-nocgo=1.26.3 gh=2.102.0 nodejs=20 python=3.13 pip
