#!/usr/bin/env bash
# thread-sanitizer.sh SOURCE BUILD: the tests that cross threads, built anew with ThreadSanitizer.
set -euo pipefail
cmake -S "$1" -B "$2" -G Ninja --log-level=NOTICE -DWARPSEAL_GPU=OFF -DCMAKE_UNITY_BUILD=ON \
  -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread"
cmake --build "$2" --parallel "$(nproc)" --target test-gateway test-threads

# Older sanitizers cannot cope with all of a newer kernel's address randomisation.
fixed_addresses=(setarch -R)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()
export TSAN_OPTIONS="halt_on_error=1 suppressions='$1/tests/thread-sanitizer.supp'"
# Their threads do nothing that those of the others do not, and they take minutes here.
repeats='*PilsungCrossesAThousandWith*:*SmallestRing/cpu_workers'
# On the host, `auto` has both engines under it.
"${fixed_addresses[@]}" "$2/bin/test-threads" --gtest_filter='*/auto_on_host:*Failover*' &
shards=($!)
for shard in 0 1; do
  GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=$shard "${fixed_addresses[@]}" "$2/bin/test-gateway" \
    --gtest_filter='*Epochs*/cpu*:*Lanes*/cpu_workers:*Churn*/cpu-'"$repeats" &
  shards+=($!)
done
status=0
for shard in "${shards[@]}"; do wait "$shard" || status=$?; done
exit "$status"
