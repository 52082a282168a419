#!/usr/bin/env bash
# Installs the system packages that are missing, and makes a virtual environment with torch and the
# development tools. Usage: setup.sh PYTHON VENV
set -euo pipefail
python=$1
venv=$2

"$(dirname "$0")/install_build_packages.sh" "$python" ccache libgtest-dev libgmock-dev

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
