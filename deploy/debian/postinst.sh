#!/bin/sh
# A machine may be a manager, a node or only a client, so no service is enabled.
set -e
[ "$1" = configure ] || exit 0

getent passwd creel >/dev/null ||
  useradd --system --user-group --home-dir /var/lib/creel --shell /usr/sbin/nologin creel
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
