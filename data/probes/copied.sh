#!/bin/sh
# Fails if the loader cannot load a program or a library that was copied into the image, and says what it lacks.
# Usage: copied.sh DRIVER all|first LIST
# DRIVER is a pattern for the libraries that come from the host. LIST has a copied file on each line, or a folder that
# ends in a slash. With `first`, its lines are the places where one copy may have gone. LIST.others has the base's own files there.
set -u
driver=$1 extent=$2 list=$3
command -v ldd >/dev/null || { echo 'it needs ldd in the image'; exit 77; }

while IFS= read -r path; do
  case $path in
    */) [ -d "$path" ] && find "$path" -xdev -type f \( -perm -100 -o -name '*.so' -o -name '*.so.*' \) -print0 2>/dev/null ;;
    *) [ -f "$path" ] && printf '%s\0' "$path" ;;
  esac && [ "$extent" = first ] && break
done <"$list" | LC_ALL=C xargs -0r ldd /dev/null 2>&1 | awk '
  /^\/.*:$/ { file = substr($0, 1, length($0) - 1) }
  / => not found$/ { print "library", $1, file }
  /: version `.*not found/ { version = $0; sub(/.*: version `/, "", version); sub(/\047.*/, "", version); print "version", version, file }
' | sort -u >lacks

# Whether people start this file by itself, with nothing loaded before it.
is_program() {
  case $1 in *.so | *.so.*) return 1 ;; esac
  case :$PATH: in *":${1%/*}:"*) return 0 ;; esac
  [ "$extent" = first ] && grep -qxF -- "$1" "$list"
}

status=0
while read -r kind name file; do
  # A copy into a folder of the system is among the system's own files.
  if grep -qxF -- "$file" "$list.others" || dpkg-query --search "$file" >/dev/null 2>&1; then continue; fi
  if [ "$kind" = version ]; then
    echo "$file needs the symbol version $name, which the image's library lacks"
  elif echo "$name" | grep -qE "$driver"; then
    continue
  else
    [ -e libraries ] || find / -xdev -name '*.so*' 2>/dev/null >libraries
    other=$(awk -F/ -v name="${name##*/}" '$NF == name { print; exit }' libraries)
    if [ -z "$other" ]; then
      echo "$file needs $name, which nothing in the image has"
    elif is_program "$file"; then
      echo "$file needs $name, and the loader does not look in ${other%/*}; add that folder to LD_LIBRARY_PATH under env"
    else
      # Whatever loads this file may have loaded that copy first.
      continue
    fi
  fi
  status=1
done <lacks
exit $status
