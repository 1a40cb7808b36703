#!/usr/bin/env bash
# install.sh PACKAGES WHAT: installs Debian packages if that is possible without a password,
# and otherwise says what is missing.
set -euo pipefail
read -ra packages <<<"$1"

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo -n)
if command -v apt-get >/dev/null && "${as_root[@]}" true 2>/dev/null; then
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
else
  echo "Install $2 (on Debian or Ubuntu: $1), then try again." >&2
  exit 1
fi
