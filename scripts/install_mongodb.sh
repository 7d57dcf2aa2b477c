#!/usr/bin/env bash
# Installs mongod and mongodump from conda-forge into FOLDER/bin. Only the tests use them.
# With no conda it does nothing, unless TELL_REQUIRE_MONGODB is set, which makes that an error.
# Usage: install_mongodb.sh FOLDER
set -euo pipefail
mkdir -p "$(dirname "$1")"
prefix=$(cd "$(dirname "$1")" && pwd -P)/$(basename "$1")

installed() {
  "$prefix/bin/mongod" --version >/dev/null 2>&1 && "$prefix/bin/mongodump" --version >/dev/null 2>&1
}

give_up() {
  if [[ -n ${TELL_REQUIRE_MONGODB:-} ]]; then
    echo "error: $1, and TELL_REQUIRE_MONGODB is set." >&2
    exit 1
  fi
  echo "warning: $1, so the tests that need a MongoDB server will be skipped." >&2
  exit 0
}

installed && exit 0
conda=$(command -v micromamba || command -v mamba || command -v conda) ||
  give_up "There is no micromamba, mamba or conda to get MongoDB with"
echo "Taking mongod and mongodump from conda-forge" >&2
# An environment cannot be moved, so it is made in place. An interrupted one is taken up again.
action=create
[[ -d $prefix/conda-meta ]] && action=install
"$conda" "$action" --yes --quiet --override-channels --channel conda-forge \
  --prefix "$prefix" mongodb mongo-tools || give_up "MongoDB could not be installed from conda-forge"
installed || give_up "The MongoDB in $prefix does not run here (delete that folder to install it again)"
