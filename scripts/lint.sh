#!/usr/bin/env bash
# Runs the formatters' checks, the linters, mypy and the layer check. Usage: lint.sh VENV
set -euo pipefail
venv=$1
scripts/install_packages.sh clang-format clang-tidy

sources() { git ls-files -co --exclude-standard "$@"; }

sources '*.cpp' '*.h' | xargs clang-format --dry-run --Werror
"$venv/bin/ruff" format --check
"$venv/bin/ruff" check
"$venv/bin/mypy"
"$venv/bin/python" scripts/check_layers.py

# One set of flags serves every file, since no single build compiles them all.
mapfile -t foreign < <("$venv/bin/python" - <<'PY'
import importlib.util, pathlib, sysconfig, nanobind
torch = pathlib.Path(importlib.util.find_spec("torch").origin).parent / "include"
for folder in (sysconfig.get_path("include"), nanobind.include_dir(), torch, torch / "torch/csrc/api/include"):
    print(f"-idirafter{folder}")
PY
)
sources '*.cpp' | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- \
  -std=c++20 -DNDEBUG -DOPSCOPE_VERSION='"0"' -Isrc -Iinclude "${foreign[@]}" 2>&1 |
  { grep -v 'warnings\? generated' || true; }
