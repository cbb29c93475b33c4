#!/usr/bin/env bash
# GitLab's command-line client, and a validator that carries GitLab's CI schema and reads YAML.
micromamba create --yes --quiet --prefix "$PWD/env" --override-channels --channel conda-forge \
  glab=1.91.0 python=3.12 pip
env/bin/pip install --quiet check-jsonschema==0.40.0
