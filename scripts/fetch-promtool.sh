#!/usr/bin/env bash
# fetch-promtool.sh FOLDER: puts promtool there. It is unpacked from Debian's package, because
# installing that would also start a Prometheus server.
set -euo pipefail
folder=$(realpath -m "$1")
mkdir -p "$folder"
if command -v promtool >/dev/null; then
  exec ln -sf "$(command -v promtool)" "$folder/promtool"
fi

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
# Newer releases give it a package of its own.
download() { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; }
if ! download && ! { apt-get update -qq && download; }; then
  echo "Install promtool, which comes with Prometheus, then try again." >&2
  exit 1
fi
dpkg-deb --extract ./*.deb .
cp usr/bin/promtool "$folder"
