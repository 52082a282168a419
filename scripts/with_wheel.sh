#!/usr/bin/env bash
# Runs Python with the opscope of a wheel, using no network and changing no environment. The wheel
# is WHEEL, or else the newest in dist for that Python. Usage: with_wheel.sh PYTHON [ARGS...]
set -euo pipefail
python=$1
root=$(cd "$(dirname "$0")/.." && pwd)
tag=$("$python" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
wheel=${WHEEL:-$(ls -t "$root"/dist/opscope-*-"$tag"-*.whl 2>/dev/null | head -n 1 || true)}
if [[ -z $wheel ]]; then
  "$python" -c 'import opscope' 2>/dev/null && exec "$@"
  echo "dist has no wheel for $python. Make one with: make wheel PYTHON=$python" >&2
  exit 1
fi

# pip may be missing, and its --target drops the libraries that the program finds beside bin.
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
"$python" -m zipfile --extract "$wheel" "$prefix/packages"
mv "$prefix"/packages/opscope-*.data/data/* "$prefix"
mv "$prefix"/packages/opscope-*.data/scripts "$prefix/bin"
printf '#!/usr/bin/env bash\nexec %q -c %q "$@"\n' "$("$python" -c 'import sys; print(sys.executable)')" \
  'import sys; del sys.path[0]; from opscope._launch import main; sys.exit(main())' \
  >"$prefix/bin/opscope-python"
chmod +x "$prefix"/bin/*
PYTHONPATH=$prefix/packages${PYTHONPATH:+:$PYTHONPATH} PATH=$prefix/bin:$PATH "$@"
