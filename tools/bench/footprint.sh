#!/usr/bin/env bash
# footprint.sh [CORES]: the memory that warpseald takes on the GPU engine, by default with four
# lanes. It reads the whole GPU's use, so nothing else should start on it meanwhile.
set -euo pipefail
# shellcheck source=tools/lib/setup.sh
source "$(dirname "$0")/../lib/setup.sh"

work=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; wait; rm -rf "$work"' EXIT

device_mib() {
  nvidia-smi --id=0 --query-gpu=memory.used --format=csv,noheader,nounits
}

sed -E 's/net_af_packet([01])[^"]*/net_null\1/' "$root/config/examples/site-a.conf" >"$work/conf"
cat >>"$work/conf" <<END
engine = "gpu"; state_dir = "state"; metrics = { listen = "off"; };
dpdk = { cores = "${1:-0-3}"; };
END

before=$(device_mib)
"${WARPSEAL_BIN:-$root/build/bin}/warpseald" --config "$work/conf" 2>"$work/log" &
daemon=$!
until grep -qs ready: "$work/log"; do
  kill -0 "$daemon" 2>/dev/null || fail "$(cat "$work/log")"
  sleep 0.1
done
sleep 1
grep -o 'ready:.*' "$work/log"
awk '/^VmHWM/ {printf "host memory at its peak, with CUDA: %d MiB\n", $2 / 1024}' "/proc/$daemon/status"
echo "device memory, with the CUDA context: $(($(device_mib) - before)) MiB"
