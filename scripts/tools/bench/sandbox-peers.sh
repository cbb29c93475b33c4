#!/usr/bin/env bash
# Two other sandboxes with an inspecting proxy. srt also needs bubblewrap, socat and ripgrep.
npm install --prefix . --ignore-scripts --no-audit --no-fund --loglevel error \
  @anthropic-ai/sandbox-runtime@0.0.78 @openai/codex@0.177.4
mkdir bin
# The native program, so that codex is not charged for starting Node.
ln -s "$PWD"/node_modules/@openai/codex-linux-*/vendor/*/bin/codex "$PWD/node_modules/.bin/srt" bin/
