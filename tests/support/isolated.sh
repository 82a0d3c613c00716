#!/bin/sh
# Runs a command where loopback is the only network, and ends whatever it leaves running.
# Ray needs this in tests: it listens on every interface, and probes for cloud metadata.
set -eu
[ "$(id -u)" = 0 ] && user= || user="--map-current-user --keep-caps"
export RAY_USAGE_STATS_ENABLED=0 PATH="$PATH:/usr/sbin:/sbin"
# The shell stays as process 1, to reap orphans.
exec unshare $user --net --pid --mount-proc --fork --kill-child sh -c 'ip link set lo up && "$@"; exit $?' sh "$@"
