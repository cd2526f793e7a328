#!/bin/sh
# Runs a command with what its step fetches, and then removes all that. Usage: with-fetches.sh COMMAND...
#
# files.tar, beside this script, holds:
#   files/NAME          each entry's file or folder
#   places.txt          a line of NAME, `kept` or `removed`, and DESTINATION for each of those
#   checkouts.txt       the folders that are git checkouts
#   git/                a bare repository for each address
#   git-parameters.txt  the settings that send git to those
#   crates/             as `cargo vendor` writes it
#   git-crates/         the commits that crates come from
#   cargo.toml          the settings that send cargo to those two
set -eu
work=/tmp/pinforge-fetch
mkdir -p "$work"
tar -xf "${0%/*}/files.tar" -C "$work"

if [ -e "$work/git-parameters.txt" ]; then
  GIT_CONFIG_PARAMETERS="$(cat "$work/git-parameters.txt")${GIT_CONFIG_PARAMETERS:+ $GIT_CONFIG_PARAMETERS}"
  export GIT_CONFIG_PARAMETERS
fi
if git=$(command -v git); then
  # A partial clone of a repository with no history, as pip makes, has git start itself without end. So every clone is whole.
  mkdir "$work/bin"
  cat >"$work/bin/git" <<END
#!/bin/sh
case " \$* " in *" clone "* | *" fetch "* | *" submodule "*)
  for word; do shift; case \$word in --filter=*) ;; *) set -- "\$@" "\$word" ;; esac; done
esac
exec "$git" "\$@"
END
  chmod +x "$work/bin/git"
  [ ! -d "$work/git" ] || export PATH="$work/bin:$PATH" GIT_NO_LAZY_FETCH=1
  while IFS= read -r folder; do git -C "$work/$folder" read-tree HEAD; done <"$work/checkouts.txt"
fi
# With one time for all files, make remakes no generated one. With the present time, it keeps nothing from a cache folder.
find "$work" -mindepth 1 -exec touch -h -r "$work" {} +

# What to do afterwards, a line for each path, the last first.
undo=
later() {
  undo="$1 $2
$undo"
}

make_folder() {
  [ ! -d "${1:-/}" ] || return 0
  make_folder "${1%/*}"
  [ -d "$1" ] || { mkdir "$1" && later folder "$1"; }
}

# place SOURCE DESTINATION kept|removed
place() {
  if [ -d "$1" ] && [ -d "$2" ] && [ -z "$(ls -A "$2")" ]; then
    find "$1" -mindepth 1 -maxdepth 1 -exec mv -t "$2" {} +
    removal=contents
  elif [ -e "$2" ] || [ -L "$2" ]; then
    echo "$2 exists already, so nothing can be fetched to it" >&2
    exit 1
  else
    make_folder "${2%/*}"
    mv "$1" "$2"
    removal=whole
  fi
  if [ "$3" = kept ]; then later history "$2"; else later "$removal" "$2"; fi
}

while read -r name fate dest; do
  case $dest in /*) ;; *) dest=$PWD/$dest ;; esac
  place "$work/files/$name" "${dest%/}" "$fate"
done <"$work/places.txt"

# cargo reads this file from any folder, and a project's own settings win over it.
if [ -w / ]; then cargo=/.cargo; else cargo=${CARGO_HOME:-$HOME/.cargo}; fi
[ ! -e "$work/cargo.toml" ] || place "$work/cargo.toml" "$cargo/config.toml" removed

"$@"

cd /
printf %s "$undo" | while read -r kind path; do
  if [ "$kind" = whole ]; then
    rm -rf "$path"
  elif [ "$kind" = history ]; then
    [ ! -d "$path" ] || find "$path" -name .git -prune -exec rm -rf {} +
  elif [ -d "$path" ] && [ "$kind" = contents ]; then
    find "$path/" -mindepth 1 -delete
  elif [ -d "$path" ] && [ -z "$(ls -A "$path")" ]; then
    rmdir "$path"
  fi
done
rm -rf "$work"
