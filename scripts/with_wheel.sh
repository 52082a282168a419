#!/usr/bin/env bash
# Runs Python with the opscope of a wheel, using no network and changing no environment. The wheel
# is WHEEL, or else the newest in dist for that Python. Usage: with_wheel.sh PYTHON [ARGS...]
set -euo pipefail
python=$1
tag=$("$python" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
wheel=${WHEEL:-$(ls -t dist/opscope-*-"$tag"-*.whl 2>/dev/null | head -n 1 || true)}
if [[ -n $wheel ]]; then
  target=$PWD/build/installed-$tag
  rm -rf "$target"
  "$python" -m pip install --quiet --no-index --no-deps --target "$target" "$wheel"
  export PYTHONPATH=$target${PYTHONPATH:+:$PYTHONPATH} PATH=$target/bin:$PATH
elif ! "$python" -c 'import opscope' 2>/dev/null; then
  echo "dist has no wheel for $python. Make one with: make wheel PYTHON=$python" >&2
  exit 1
fi
exec "$@"
