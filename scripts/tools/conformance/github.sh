#!/usr/bin/env bash
# GitHub's OpenAPI description and GraphQL schema, a GraphQL validator, and a third-party emulator.
npm install --prefix . --ignore-scripts --no-audit --no-fund --silent \
  @octokit/openapi@24.0.0 @octokit/graphql-schema@16.0.0 graphql@16.11.0 emulate@0.12.2
mv node_modules/@octokit/openapi/generated/api.github.com.json .
# The other descriptions take 400 MB.
rm -r node_modules/@octokit/openapi
