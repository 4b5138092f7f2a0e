# shellcheck shell=bash
# Sourced by the scripts beside it, which then run in the root of the checkout.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

heading() { printf '\n=== %s\n' "$*"; }

fail() {
  echo "$0: $*" >&2
  exit 1
}

debian_packages() {
  dpkg --status "$@" &> /dev/null && return
  local apt=(apt-get --quiet --yes --no-install-recommends)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install "$@"
}

# conda_packages FOLDER PACKAGE...
conda_packages() {
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# The release tools. The Python that builds an abi3 wheel is the oldest that will accept it.
release_tools() {
  python3.14 -m venv --upgrade-deps "$scratch/tools"
  "$scratch/tools/bin/pip" install --quiet --group release
  PATH=$scratch/tools/bin:$PATH
}

# Fit a regression and a PCA, away from the checkout: smoke [EMULATOR...] PYTHON
smoke() {
  local script=$PWD/.ci/smoke.py
  (cd "$scratch" && "$@" -I "$script")
}
