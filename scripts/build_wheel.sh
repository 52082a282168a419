#!/usr/bin/env bash
# Builds a wheel for one Python, and an sdist, into dist. Usage: build_wheel.sh PYTHON
set -euo pipefail
python=$1
scripts/install_build_packages.sh "$python"
tag=$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
tools=build/wheel-tools-$tag
[[ -x $tools/bin/pip ]] || "$python" -m venv "$tools"
"$tools/bin/python" -m pip install --quiet build 'nanobind>=2.4' 'scikit-build-core>=0.11'
"$tools/bin/python" -m build --quiet --no-isolation --sdist --wheel --config-setting "build-dir=build/wheel-$tag"
ls dist
