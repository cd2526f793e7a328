#!/bin/sh
# Installs the packages in LIST with apt.
# Usage, as root: setup.packages.sh LIST [APT OPTION...]
set -eu
list=${1:?usage: setup.packages.sh LIST [APT OPTION...]}
shift
export DEBIAN_FRONTEND=noninteractive LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Removes what only records when and where the image was built.
tidy() {
  rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb /var/log/apt/*
  rm -f /var/log/dpkg.log /var/log/alternatives.log /var/log/fontconfig.log /var/lib/dbus/machine-id \
    /var/lib/dpkg/*-old /var/cache/debconf/*-old /var/cache/ldconfig/aux-cache
  [ ! -s /etc/machine-id ] || : >/etc/machine-id
  # dpkg lists these in the order of unpacking, which means nothing.
  [ ! -f /var/lib/dpkg/triggers/File ] || LC_ALL=C sort -o /var/lib/dpkg/triggers/File /var/lib/dpkg/triggers/File
}

# apt has no ranges, so `name>=1,<2` becomes a pin on the newest version within the bounds.
pin() {
  name=${1%%[<>!]*}
  for version in $(apt-cache madison "$name" | cut -d'|' -f2); do
    for bound in $(echo "${1#"$name"}" | tr , ' '); do
      limit=${bound##*[<>=]}
      case ${bound%"$limit"} in
        '<') relation='lt' ;; '<=') relation='le' ;; '>') relation='gt' ;; '>=') relation='ge' ;; *) relation='ne' ;;
      esac
      dpkg --compare-versions "$version" "$relation" "$limit" || continue 2
    done
    echo "$name=$version"
    return
  done
  echo "no version matches $1" >&2
  return 1
}

apt-get update
sed '/^#/d' "$list" >"$work/entries"
while read -r entry; do
  case $entry in *[\<\>!]*) entry=$(pin "$entry") ;; esac
  set -- "$@" "$entry"
done <"$work/entries"

if [ -n "${PINFORGE_IN_IMAGE:-}" ]; then
  export SOURCE_DATE_EPOCH=315532800
  set -- -o Dpkg::Options::=--force-unsafe-io "$@"
fi
apt-get install --yes --quiet --no-install-recommends -o Dpkg::Use-Pty=0 \
  -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@" </dev/null

# A package such as cuda-keyring brings its own line for a source. apt refuses two that differ in Signed-By, so ours gives way.
sources_agree() {
  apt-get indextargets -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= --no-release-info >/dev/null 2>&1
}
set -- /etc/apt/sources.list.d/pinforge-*.sources
if [ -e "$1" ] && ! sources_agree; then
  mv "$@" "$work"
  if sources_agree; then ours_clash=yes; else ours_clash=; fi
  for file; do
    mv "$work/${file##*/}" "$file"
    [ -z "$ours_clash" ] || sources_agree || rm "$file"
  done
fi
[ -z "${PINFORGE_IN_IMAGE:-}" ] || tidy
