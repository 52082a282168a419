#!/usr/bin/env bash
# Checks opscope on an NVIDIA GPU, with no network. It needs a Python with torch, a C++ compiler, and
# opscope's wheel in dist. Usage: [PYTHON=python3] check_gpu.sh [--help] [FOLDER]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
exec "$root/scripts/with_wheel.sh" "${PYTHON:-python3}" "$root/tests/gpu/run_checks.py" "$@"
