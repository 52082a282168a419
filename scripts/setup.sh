#!/usr/bin/env bash
# Installs the system packages that are missing, and makes a virtual environment with torch and the
# development tools. Usage: setup.sh PYTHON VENV
set -euo pipefail
python=$1
venv=$2

packages=(cmake ninja-build libfmt-dev libcli11-dev nlohmann-json3-dev libcereal-dev libsimdjson-dev
  libisal-dev zlib1g-dev libprotozero-dev libgtest-dev libgmock-dev)
command -v "${CXX:-c++}" >/dev/null || packages+=(g++)
"$python" -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
[[ -f $include/Python.h ]] || packages+=(python3-dev)
"$(dirname "$0")/install_packages.sh" "${packages[@]}"

[[ -x $venv/bin/pip ]] || "$python" -m venv "$venv"

# An installed torch is used where it is. A path file reaches it even in another virtual
# environment, which --system-site-packages would not.
torch_home=$("$python" - <<'PY'
import importlib.util, pathlib
spec = importlib.util.find_spec("torch")
print(pathlib.Path(spec.origin).parents[1] if spec and spec.origin else "")
PY
)
site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
if [[ -n $torch_home && ! $torch_home -ef $site ]]; then
  echo "$torch_home" >"$site/installed-torch.pth"
fi

echo "Installing Python packages into $venv (minutes, if torch must be downloaded)"
"$venv/bin/python" -m pip install --quiet -r "$(dirname "$0")/../requirements-dev.txt"
