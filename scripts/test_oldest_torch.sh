#!/usr/bin/env bash
# Runs the tests that face torch on a second pair of versions: Python 3.13 with the oldest supported
# torch, from conda-forge. Needs micromamba. With the argument `setup`, it only sets up.
set -euo pipefail
command -v micromamba >/dev/null || {
  echo "micromamba was not found. Install it: https://mamba.readthedocs.io" >&2
  exit 1
}
prefix=$PWD/build/oldest-torch
[[ -x $prefix/bin/python ]] || micromamba create --yes --quiet --prefix "$prefix" \
  --override-channels --channel conda-forge python=3.13 'pytorch=2.10.*=cpu*'
make "${1:-test-python}" PYTHON="$prefix/bin/python" VENV=.venv-oldest TESTS="-m 'not any_torch'"
