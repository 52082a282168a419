#!/usr/bin/env bash
# Runs the formatters' checks, the linters, mypy, and the checks of layers and includes.
# Usage: lint.sh VENV
set -euo pipefail
venv=$1
scripts/install_packages.sh clang clang-format clang-tidy libsimdjson-dev

sources() { git ls-files -co --exclude-standard "$@"; }

sources '*.cpp' '*.h' | xargs clang-format --dry-run --Werror
"$venv/bin/ruff" format --check
"$venv/bin/ruff" check
"$venv/bin/mypy"
"$venv/bin/python" scripts/check_layers.py
scripts/lint_page.sh "$venv"

# One set of flags serves every file, since no single build compiles them all.
mapfile -t foreign < <("$venv/bin/python" - <<'PY'
import importlib.util, pathlib, sys, sysconfig, nanobind
torch = pathlib.Path(importlib.util.find_spec("torch").origin).parent / "include"
cuda = [folder for site in sys.path for folder in pathlib.Path(site).glob("nvidia/*/include")]
for folder in (sysconfig.get_path("include"), nanobind.include_dir(), torch, torch / "torch/csrc/api/include", *cuda):
    print(f"-idirafter{folder}")
PY
)
flags=(-std=c++20 -DNDEBUG -DOPSCOPE_DISTRIBUTED -DOPSCOPE_VERSION='"0"' -I. -Isrc -Iinclude "${foreign[@]}")
"$venv/bin/python" scripts/check_includes.py "${flags[@]}"

# clang-tidy spends most of its time in other people's headers, so it reads a folder as one unit,
# and reads together some folders that include the same ones.
units=build/lint
rm -rf "$units"
mkdir -p "$units"
for source in $(sources '*.cpp'); do
  unit=$(dirname "$source")
  case $unit in
    bench) unit=${source%.cpp} ;;
    src/adapters/libtorch | src/adapters/torch) unit=tests/tsan ;;
    src/replay/python | src/replay/kernel) unit=src/replay ;;
    src/model | src/attribution | src/findings | src/views) unit=src/analysis ;;
    src/render* | src/export | src/cli) unit=src/query ;;
    src/io | src/import/*) unit=src/import ;;
    src/format | src/machine | src/sampling | src/adapters/cupti | src/adapters/cpython) unit=src/record ;;
    src/graph/*) unit=src/graph ;;
    src/replay/libtorch) unit=examples/libtorch_trace ;;
  esac
  echo "#include \"$source\"  // NOLINT(bugprone-suspicious-include)" >>"$units/${unit//\//-}.cpp"
done
ls -S "$units"/*.cpp | xargs -P "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" -I{} clang-tidy --quiet {} -- \
  "${flags[@]}" 2>&1 | { grep -v 'warnings\? generated' || true; }
