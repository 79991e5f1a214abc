#pragma once

#include "pipeline/ipsec/child_sa_map.h"

namespace warpseal {

// A tunnel of one configuration. A reload makes another.
struct Tunnel {
  Tunnel(TunnelSpec tunnel_spec, uint32_t place)
      : spec(std::move(tunnel_spec)), index(place), identity(place) {}

  const ChildSaMap& child_sas() const { return *current_child_sas.load(std::memory_order_acquire); }
  void count_drop(Direction direction) const {
    if (drops != nullptr) ++(*drops)[direction];
  }

  const TunnelSpec spec;
  const uint32_t index;
  // The supervisor sets these three before lanes see it. Successors of the same name share them.
  uint64_t identity;
  uint32_t inbound_lane = 0;
  TunnelDrops* drops = nullptr;
  std::atomic<const ChildSaMap*> current_child_sas{&kNoKeys};
  mutable std::atomic<Instant> next_acquire{Instant()};  // any lane writes it

 private:
  static inline const ChildSaMap kNoKeys;
};

}  // namespace warpseal
