#!/bin/sh
# Stands in for sudo on GitHub's runners, which asks for no password. There apt has its indexes, and asks no question.
set -eu
user=root
while [ $# -gt 0 ]; do
  case $1 in
  -u | --user) user=$2 && shift ;;
  --) shift && break ;;
  -*) ;;
  *) break ;;
  esac
  shift
done
own=/usr/local/lib/pinforge
as() { "$own/setpriv" --reuid "$(id -u "$user")" --regid "$(id -g "$user")" --clear-groups env HOME="$(getent passwd "$user" | cut -d: -f6)" "$@"; }
case " $* " in *" apt"*" install "*) ls /var/lib/apt/lists/*Release >/dev/null 2>&1 || as apt-get -qq update ;; esac
as DEBIAN_FRONTEND=noninteractive APT_CONFIG="$own/apt.conf" "$@"
