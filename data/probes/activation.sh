#!/bin/bash
# Fails if activating a conda prefix sets a variable that the image lacks, unless it only saves a value for deactivation.
# Usage: activation.sh PREFIX
# The scripts share this shell, so its own variables have names that they do not use.
pinforge_scripts=$1/etc/conda
set --
declare -A pinforge_before
for pinforge_name in $(compgen -e); do pinforge_before[$pinforge_name]=${!pinforge_name}; done
for pinforge_script in "$pinforge_scripts"/activate.d/*.sh; do
  # shellcheck source=/dev/null
  [ ! -e "$pinforge_script" ] || . "$pinforge_script" >/dev/null 2>&1
done
set +eu
added=()
for name in $(compgen -e); do
  # bash itself sets OLDPWD after a `cd`.
  [[ ${pinforge_before[$name]+set} || $name == OLDPWD ]] || added+=("$name")
done

# Each added variable gets a mark as its value. A mark that deactivation moves into another variable was a saved value.
restored=$(
  for pinforge_script in "$pinforge_scripts"/deactivate.d/*.sh; do
    (
      for name in "${added[@]}"; do export "$name=<saved:$name>"; done
      # shellcheck source=/dev/null
      . "$pinforge_script" >/dev/null 2>&1
      for name in $(compgen -e); do [[ ${!name} == *"<saved:$name>"* ]] || echo "${!name}"; done
    )
  done
)

# Whether a variable is named after another, and holds the value that the other had before.
is_copy() {
  local other
  for other in "${!pinforge_before[@]}"; do
    [[ ${1^^} != *"${other^^}"* || ${!1} != "${pinforge_before[$other]}" ]] || return 0
  done
  return 1
}

status=0
for name in "${added[@]}"; do
  if [[ ${!name} && $restored != *"<saved:$name>"* ]] && ! is_copy "$name"; then
    echo "activation sets $name=${!name}, and the image does not; add it under env"
    status=1
  fi
done
exit $status
