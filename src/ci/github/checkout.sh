# shellcheck shell=dash
# Stands in for actions/checkout of another REPOSITORY, at REFERENCE, into FOLDER.
set -eu
# The action would empty the folder, which here may be the caller's own.
if [ -n "$(ls -A "./$FOLDER" 2>/dev/null)" ]; then
  echo "$FOLDER exists, and stands in for $REPOSITORY as it is." >&2
  exit
fi
command -v git >/dev/null || { echo 'error: the image has no git, which this step needs' >&2; exit 1; }
new=$(mktemp -d)
git -C "$new" init -q
git -C "$new" remote add origin "${GITHUB_SERVER_URL:-https://github.com}/$REPOSITORY"
GIT_TERMINAL_PROMPT=0 git -C "$new" fetch -q --depth 1 -- origin "${REFERENCE:-HEAD}"
git -C "$new" checkout -q --detach FETCH_HEAD
[ "$SUBMODULES" = false ] || GIT_TERMINAL_PROMPT=0 git -C "$new" submodule update -q --init --recursive
mkdir -p "./$FOLDER"
chmod 755 "$new"
cp -a "$new/." "./$FOLDER"
