#!/usr/bin/env bash
# Installs a spaCy model for the given Python: by `spacy download`, else from conda-forge.
# Usage: install_spacy_model.sh PYTHON [MODEL]
set -euo pipefail
python=$1
model=${2:-en_core_web_lg}

installed() {
  "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$model"
}

installed && exit 0
echo "Downloading the spaCy model $model" >&2
"$python" -m spacy download "$model" >/dev/null 2>&1 && installed && exit 0

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "error: 'spacy download $model' failed, and there is no micromamba, mamba or conda to get it" \
    "from conda-forge. Check the network, or install one of the three, and run this again." >&2
  exit 1
}
echo "'spacy download' failed, so taking $model from conda-forge" >&2
site=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
scratch=$(mktemp -d "$site/.spacy-model.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
"$conda" create --yes --quiet --no-deps --override-channels --channel conda-forge \
  --prefix "$scratch/env" "spacy-model-$model=3.8"
package=$(find "$scratch/env" -type d -name "$model" -print -quit)
# The package goes last: once it is there, the model counts as installed.
cp -R "$package"-*-info "$site/"
mv "$package" "$site/"
installed
