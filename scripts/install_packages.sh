#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing.
set -euo pipefail
if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian, so nothing is installed. The build needs the equivalents of: $*" >&2
  exit 0
fi
missing=()
for package in "$@"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
    missing+=("$package")
done
((${#missing[@]})) || exit 0
as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  "${missing[@]}"
