#!/usr/bin/env bash
# The four agent programs, as npm lays them out, linked into bin/. Their native binaries come in
# platform packages, so no install script needs to run. pi needs a newer Node than most machines have.
micromamba create --quiet --yes --prefix "$PWD/node" --override-channels --channel conda-forge nodejs=26.10
PATH=$PWD/node/bin:$PATH npm install --prefix . --ignore-scripts --no-audit --no-fund --loglevel error \
  @anthropic-ai/claude-code@2.1.358 @earendil-works/pi-coding-agent@1.11.0 opencode-ai@1.19.5 @openai/codex@0.177.4
mkdir bin
ln -s "$PWD/node/bin/node" "$PWD"/node_modules/.bin/{claude,pi,opencode,codex} bin/
