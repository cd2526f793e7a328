# shellcheck shell=dash disable=SC2016
# Stands in for a setup action with what the image has. Writes to the same files as any step.
# TOOL is python, uv, conda, packages or a program. WANTED_PYTHON is the minor version that the job asks for, if it names one.
set -eu
mkdir -p "$SHIMS"

output() { echo "$1=$2" >>"$GITHUB_OUTPUT"; }
missing() { echo "error: the image has no $1, which this step would install; $2" >&2; exit 1; }

# A script, since a link would lead out of a virtual environment.
shim() {
  printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$python" "$2" >"$SHIMS/$1"
  chmod +x "$SHIMS/$1"
}

find_python() {
  python=$(command -v python || command -v python3) || python=
  if [ -n "$WANTED_PYTHON" ] && command -v "python$WANTED_PYTHON" >/dev/null; then
    python=$(command -v "python$WANTED_PYTHON")
  fi
  [ -n "$python" ] || return 1
  output python-version "$("$python" -c 'import platform; print(platform.python_version())')"
  output python-path "$python"
}

output cache-hit false
case $TOOL in
python)
  find_python || missing Python 'give the environment a `python` key'
  if [ "$(command -v python)" != "${python%/*}/python" ] || ! [ "${python%/*}/python" -ef "$python" ]; then
    shim python ''
    shim python3 ''
    shim pip '-m pip'
    shim pip3 '-m pip'
    echo "$SHIMS" >>"$GITHUB_PATH"
  fi
  # GitHub's Python is no active environment. With this, Poetry makes its own, and never takes the caller's.
  if [ -z "${VENV:-}" ]; then
    echo CONDA_DEFAULT_ENV=base >>"$GITHUB_ENV"
    [ ! -e .venv ] || echo POETRY_VIRTUALENVS_IN_PROJECT=false >>"$GITHUB_ENV"
  fi
  echo "pythonLocation=$("$python" -c 'import sys; print(sys.prefix)')" >>"$GITHUB_ENV"
  ;;
uv)
  uv=$(command -v uv) || missing uv "add \`uv\` to the environment's Python requirements"
  output uv-version "$("$uv" --version | cut -d' ' -f2)"
  output uv-path "$uv"
  if find_python; then echo "UV_PYTHON=$python" >>"$GITHUB_ENV"; fi
  # The checkout's .venv is the caller's own.
  echo "UV_PROJECT_ENVIRONMENT=$SHIMS.venv" >>"$GITHUB_ENV"
  if [ "$ACTIVATES" = true ]; then
    "$uv" venv -q ${python:+--python "$python"} "$SHIMS.venv"
    printf '%s\n' "VIRTUAL_ENV=$SHIMS.venv" "UV_PYTHON=$SHIMS.venv/bin/python" >>"$GITHUB_ENV"
    echo "$SHIMS.venv/bin" >>"$GITHUB_PATH"
    output venv "$SHIMS.venv"
  fi
  ;;
conda)
  program=$(command -v conda || command -v mamba || command -v micromamba) || program=
  prefix=${CONDA_PREFIX:-${program%/*/*}}
  [ -n "$prefix" ] || missing 'conda prefix' 'run the job in an environment that has conda packages'
  find_python || :
  # Such jobs use login shells, and /etc/profile would take the prefix off their PATH.
  echo '! shopt -q login_shell || PATH=$PINFORGE_STEP_PATH' >"$SHIMS/profile"
  if [ -e "$prefix/etc/profile.d/conda.sh" ]; then
    echo ". '$prefix/etc/profile.d/conda.sh'" >>"$SHIMS/profile"
  elif ! command -v conda >/dev/null; then
    cat >"$SHIMS/conda" <<'END'
#!/bin/sh
case $1 in
activate | config | info | init | list) echo "The image's prefix is active and has no conda, so \`conda $1\` is passed over." >&2 ;;
*) echo 'error: the image has no conda; run `pinforge add conda:conda`' >&2 && exit 127 ;;
esac
END
    chmod +x "$SHIMS/conda"
    echo "$SHIMS" >>"$GITHUB_PATH"
  fi
  printf '%s\n' "CONDA=$prefix" "BASH_ENV=$SHIMS/profile" >>"$GITHUB_ENV"
  ;;
packages)
  for entry in $PACKAGES; do
    dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides},\n' | grep -q "^installed.* ${entry%%=*}[ ,]" ||
      missing "${entry%%=*}" "run \`pinforge add apt:${entry%%=*}\`"
  done
  ;;
*)
  command -v "$TOOL" >/dev/null || missing "$TOOL" 'add its package to the environment, or leave the step out with `--skip`'
  output "$TOOL-version" "$({ "$TOOL" --version || "$TOOL" version || "$TOOL" -version 2>&1; } 2>/dev/null | grep -oE '[0-9]+(\.[0-9]+)+' | head -n 1)"
  ;;
esac

# Poetry would take the image's own Python for the project's venv, and replace the packages that it runs on itself.
if [ "$TOOL" = poetry ] && find_python; then
  venv=$SHIMS.venv
  # A .venv that is there already is the caller's own.
  [ "$IS_IN_PROJECT" = false ] || [ -e .venv ] || venv=$PWD/.venv
  "$python" -m venv "$venv"
  printf '%s\n' "VIRTUAL_ENV=$venv" "VENV=$venv/bin/activate" CONDA_DEFAULT_ENV= >>"$GITHUB_ENV"
fi
