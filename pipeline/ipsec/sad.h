#pragma once

#include "common/hash_table.h"
#include "pipeline/ipsec/sa.h"

namespace warpseal {

// Finds SAs for all lanes at once, while the supervisor adds and removes them.
template <class Key, class Found>
class SaTable {
 public:
  using Position = int32_t;

  explicit SaTable(size_t capacity)
      : hash_(make_hash_table(capacity, sizeof(Key), RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF)),
        sas_(std::max(capacity, kMinHashPositions)) {}

  Found* find(const Key& key) const {
    const Position position = rte_hash_lookup(hash_.get(), &key);
    return position < 0 ? nullptr : sas_[position].load(std::memory_order_acquire);
  }

  // In place of any other with that key.
  void put(const Key& key, Found& sa) {
    const Position position = rte_hash_add_key(hash_.get(), &key);
    check_dpdk(position, "cannot index an SA");
    sas_[position].store(&sa, std::memory_order_release);
  }

  // Unless another has taken its place. The position stays taken for as long as the result lives,
  // since a lane may be about to read it.
  std::shared_ptr<const void> remove(const Key& key, const Found& sa) {
    if (find(key) != &sa) return nullptr;
    const Position position = rte_hash_del_key(hash_.get(), &key);
    sas_[position].store(nullptr, std::memory_order_relaxed);
    return {hash_.get(),
            [position](rte_hash* hash) { rte_hash_free_key_with_position(hash, position); }};
  }

 private:
  DpdkPointer<rte_hash, rte_hash_free> hash_;
  std::vector<std::atomic<Found*>> sas_;
};

// Peers choose their SPIs apart.
struct OutboundKey {
  OutboundKey(const Address& remote, Spi spi)
      : words{remote.high, remote.low,
              uint64_t{remote.is_ipv6} << 32 | static_cast<uint32_t>(spi)} {}

  std::array<uint64_t, 3> words;
};

// The security association database (RFC 4301 section 4.4.2).
struct Sad {
  explicit Sad(size_t capacity) : inbound(capacity), outbound(capacity) {}

  SaTable<Spi, InboundSa> inbound;
  SaTable<OutboundKey, OutboundSa> outbound;
};

}  // namespace warpseal
