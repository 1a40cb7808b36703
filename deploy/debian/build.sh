#!/usr/bin/env bash
# build.sh BINARY FOLDER: makes the Debian package in FOLDER.
set -euo pipefail
umask 022
binary=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
here=$(dirname "$(realpath "$0")")
repo=$here/../..

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
install -D --strip "$binary" root/usr/bin/creel
install -Dm644 -t root/lib/systemd/system "$repo"/deploy/creel-{manager,agent}.service
install -Dm644 -t root/usr/share/doc/creel "$repo"/docs/*.md
install -Dm644 -t root/usr/share/creel "$repo"/deploy/monitoring/*
install -Dm644 -t root/usr/share/creel/defaults "$here"/{agent,manager}.env
install -Dm644 "$repo/LICENSE" root/usr/share/doc/creel/copyright
"$binary" completions bash | install -Dm644 /dev/stdin root/usr/share/bash-completion/completions/creel
for script in postinst prerm; do
  install -D "$here/$script.sh" "root/DEBIAN/$script"
done

install -Dm644 "$here/control" debian/control
version=$("$binary" --version | cut -d' ' -f2)
printf 'creel (%s) unstable; urgency=medium\n\n  * Release.\n\n -- %s  %s\n' \
  "$version" "$(sed -n 's/^Maintainer: //p' debian/control)" "$(date -R)" >debian/changelog
# It needs no other library, and dpkg-shlibdeps would ask for this machine's version of that one.
glibc=$(objdump -p "$binary" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -1)
dpkg-gencontrol -Proot -Vglibc="$glibc"
dpkg-deb -Zgzip --root-owner-group --build root "$out"
