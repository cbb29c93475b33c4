#!/usr/bin/env bash
# The LiteLLM proxy.
python3 -m venv env
env/bin/pip install --quiet --no-compile --disable-pip-version-check 'litellm[proxy]==1.108.22'
