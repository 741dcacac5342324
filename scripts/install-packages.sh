#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing, and says so. Where it cannot, it
# lists them and succeeds, since the same software may be there by other means.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
    echo "There is no apt here. Make sure that you have the equivalents of these Debian packages:"
    echo "  $*"
    exit 0
fi

# shellcheck disable=SC2016 # dpkg-query expands these
present=$(dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides}\n' |
    sed -n 's/^installed //p' | sed 's/ ([^)]*)//g; s/, /\n/g')
mapfile -t missing < <(printf '%s\n' "$@" | grep -vxFf <(echo "$present"))
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing missing Debian packages: ${missing[*]}"
if ! "${as_root[@]}" true; then
    echo "That needs root. Going on without them; to install them, run as root:"
    echo "  apt-get install --no-install-recommends ${missing[*]}"
    exit 0
fi

# One unreachable source fails the update, though the others may hold all that is needed.
"${as_root[@]}" apt-get -qq update || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 \
    install --no-install-recommends "${missing[@]}" >/dev/null
