#!/usr/bin/env bash
# Lints the HTML report's source and checks its formatting, or with --fix formats it.
# Usage: lint_page.sh VENV [--fix]
set -euo pipefail
deno=$(realpath -s "$1")/bin/deno
export DENO_NO_UPDATE_CHECK=1
cd "$(dirname "$0")/../src/render/page"
if [[ ${2:-} == --fix ]]; then "$deno" fmt --quiet; else "$deno" fmt --quiet --check; fi
"$deno" lint --quiet
