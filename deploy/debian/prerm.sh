#!/bin/sh
# An upgrade leaves the services running, for the operator to restart one machine at a time.
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
  systemctl disable --now creel-manager.service creel-agent.service
fi
