#!/usr/bin/env bash
# warpseal-start [reload]: runs the daemon in a container, with strongSwan if a tunnel needs it, or
# has the daemon reload. The devices and cores are known only now, so it first fills in
# ${PCIDEVICE_...} and ${LANE_CORES} in the configuration.
set -euo pipefail
template=${WARPSEAL_CONFIG:-/etc/warpseal/warpseal.conf}
filled=${WARPSEAL_RUN:-/run/warpseal}/warpseal.conf

cores=()
for range in $(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | tr , ' '); do
  mapfile -t -O "${#cores[@]}" cores < <(seq "${range%-*}" "${range#*-}")
done
# The first is left to the supervisor and the key workers.
((${#cores[@]} == 1)) || cores=("${cores[@]:1}")
LANE_CORES=$(IFS=, && echo "${cores[*]}")
export LANE_CORES

umask 077
mkdir -p "$(dirname "$filled")"
envsubst "$(printf '$%s ' LANE_CORES "${!PCIDEVICE_@}")" <"$template" >"$filled"
[[ ${1:-} != reload ]] || exec warpseal reload --config "$filled"

if (($# == 0)) && [[ $(warpseald --check --config "$filled" 2>/dev/null) == *" by IKE"* ]]; then
  # The tunnels report a stopped charon, so it needs no probe of its own.
  while :; do
    charon-systemd || echo "charon-systemd has ended with status $?; restarting it" >&2
    sleep 2
  done &
fi
exec warpseald --config "$filled" "$@"
