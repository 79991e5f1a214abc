#pragma once

#include <rte_hash.h>
#include <rte_hash_crc.h>

#include <algorithm>

#include "common/dpdk.h"

namespace warpseal {

inline constexpr size_t kMinHashPositions = 8;

// Maps up to `capacity` keys to positions below that, or below the least.
inline DpdkPointer<rte_hash, rte_hash_free> make_hash_table(size_t capacity, size_t key_bytes,
                                                            uint8_t flags = 0) {
  const std::string name = unique_dpdk_name("hash");
  rte_hash_parameters parameters{};
  parameters.name = name.c_str();
  parameters.entries = std::max(capacity, kMinHashPositions);
  parameters.key_len = key_bytes;
  parameters.hash_func = rte_hash_crc;
  parameters.socket_id = SOCKET_ID_ANY;
  parameters.extra_flag = flags | RTE_HASH_EXTRA_FLAGS_EXT_TABLE;  // collisions never refuse a key
  return DpdkPointer<rte_hash, rte_hash_free>(
      created_by_dpdk(rte_hash_create(&parameters), "a hash table"));
}

}  // namespace warpseal
