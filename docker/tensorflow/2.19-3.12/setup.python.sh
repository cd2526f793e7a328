#!/bin/sh
# Installs the requirements in FOLDER.
# They go into a new venv, or with `-` for VENV beside what PYTHON has. A PYTHON without a folder is one of /usr/bin.
# Usage: setup.python.sh PYTHON VENV FOLDER
set -eu
folder=${3:?usage: setup.python.sh PYTHON VENV FOLDER}
# With a fixed time and seed, bytecode comes out the same in every build.
export SOURCE_DATE_EPOCH=315532800 PYTHONHASHSEED=0 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_INPUT=1

"/usr/bin/$1" -m venv --clear "$2"
python=$2/bin/python
"$python" -m pip install --requirement "$folder/requirements.txt" --constraint "$folder/constraints.txt"
[ ! -s "$folder/overrides.txt" ] || "$python" -m pip install --requirement "$folder/overrides.txt"
[ ! -s "$folder/excluded.txt" ] || "$python" -m pip uninstall --yes --requirement "$folder/excluded.txt"
