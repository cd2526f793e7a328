# shellcheck shell=dash
# Prints a line `KIND PLACE NAME VERSION` for each package in the usual places of an image and of a checkout.
# PLACE is `image`, or a folder of the checkout. $1 is the checkout, and $2 the session's own folder.
in_prefix() {
    for path in "$2"/lib/python3*/*-packages/*.dist-info; do
        name=${path##*/} && name=${name%.dist-info}
        # One that comes from a folder is the project's own, and conda's are listed below.
        [ ! -d "$path" ] || grep -qs -e '"dir_info"' -e '^conda$' "$path/direct_url.json" "$path/INSTALLER" || echo "python $1 ${name%-*} ${name##*-}"
    done
    for path in "$2"/conda-meta/*-*-*.json; do
        name=${path##*/} && name=${name%-*}
        [ ! -f "$path" ] || echo "conda $1 ${name%-*} ${name##*-}"
    done
}
echo "$PATH" | tr : '\n' | while read -r folder; do in_prefix image "${folder%/*}"; done
in_prefix image "$HOME/.local"
for prefix in "$2"/*.venv "$1"/.venv "$1"/venv "$1"/.tox/* "$1"/.nox/*; do
    in_prefix "${prefix##*/}" "$prefix"
done
# shellcheck disable=SC2016
! command -v dpkg-query >/dev/null || dpkg-query --show --showformat 'system image ${Package} ${Version}\n'
if [ -s /var/lib/rpm/Packages ] || [ -s /var/lib/rpm/rpmdb.sqlite ]; then
    rpm --query --all --queryformat 'system image %{NAME} %{EVR}\n'
fi
