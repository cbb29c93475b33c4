#!/usr/bin/env bash
# GitHub's OpenAPI description and GraphQL schema, a GraphQL validator, and a third-party emulator,
# which needs a newer Node than most machines have.
micromamba create --quiet --yes --prefix "$PWD/node" --override-channels --channel conda-forge nodejs=26.10
PATH=$PWD/node/bin:$PATH npm install --prefix . --ignore-scripts --no-audit --no-fund --loglevel error \
  @octokit/openapi@24.0.0 @octokit/graphql-schema@16.0.0 graphql@16.11.0 emulate@0.12.2
mv node_modules/@octokit/openapi/generated/api.github.com.json .
# The other descriptions take 400 MB.
rm -r node_modules/@octokit/openapi
