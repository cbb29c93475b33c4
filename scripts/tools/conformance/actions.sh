#!/usr/bin/env bash
# GitHub's workflow checker, and its published webhook examples.
micromamba create --quiet --yes --prefix "$PWD/env" --override-channels --channel conda-forge actionlint=1.7.12
npm install --silent --no-save --ignore-scripts --prefix . @octokit/webhooks-examples@7.6.1
