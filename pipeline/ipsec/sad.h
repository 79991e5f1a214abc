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

  Found* find(const Key& key) const { return at(rte_hash_lookup(hash_.get(), &key)); }
  void find(std::span<const Key> keys, std::span<Found*> found) const {
    std::array<const void*, kAtOnce> pointers;
    std::array<Position, kAtOnce> positions;
    for (size_t first = 0; first < keys.size(); first += pointers.size()) {
      const size_t count = std::min(pointers.size(), keys.size() - first);
      for (size_t i = 0; i < count; ++i) pointers[i] = &keys[first + i];
      rte_hash_lookup_bulk(hash_.get(), pointers.data(), count, positions.data());
      for (size_t i = 0; i < count; ++i) found[first + i] = at(positions[i]);
    }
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
  // Given 64 keys that all miss, the library takes them for found, and does not look again.
  static constexpr size_t kAtOnce = RTE_HASH_LOOKUP_BULK_MAX / 2;

  Found* at(Position position) const {
    return position < 0 ? nullptr : sas_[position].load(std::memory_order_acquire);
  }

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
