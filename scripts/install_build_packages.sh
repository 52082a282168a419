#!/usr/bin/env bash
# Installs the Debian packages that a build needs, if they are missing.
# Usage: install_build_packages.sh PYTHON [MORE PACKAGES...]
set -euo pipefail
python=$1
shift
packages=(cmake ninja-build libfmt-dev libcli11-dev nlohmann-json3-dev libcereal-dev libisal-dev
  libprotozero-dev libasio-dev libutf8proc-dev libzstd-dev libxxhash-dev robin-map-dev "$@")
command -v "${CXX:-c++}" >/dev/null || packages+=(g++)
"$python" -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
[[ -f $include/Python.h ]] || packages+=(python3-dev)
"$(dirname "$0")/install_packages.sh" "${packages[@]}"
