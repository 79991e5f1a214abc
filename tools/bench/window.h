#pragma once

#include <atomic>
#include <cstdint>

namespace warpseal::bench {

// Bounds the packets that sources have offered and that have not yet arrived. A lane leaves packets
// in the port's queue only while its own engine is busy. It drops what another lane, a key worker
// or the sink cannot take, so sources that keep their queues full have to wait for those. Any
// thread may use it.
class alignas(64) Window {
 public:
  // How many packets have arrived, and how many more may be under way.
  struct Edge {
    uint64_t arrived;
    size_t size;

    bool has_room(uint64_t offered, size_t packets) const {
      return offered + packets <= arrived + size;
    }
    bool is_half_empty(uint64_t offered) const { return has_room(offered, size / 2); }
  };

  // While nothing is in flight.
  void reset() { offered_ = 0; }
  uint64_t offered() const { return offered_.load(std::memory_order_relaxed); }

  bool reserve(size_t packets, const Edge& edge) {
    uint64_t before = offered();
    do {
      if (!edge.has_room(before, packets)) return false;
    } while (!offered_.compare_exchange_weak(before, before + packets, std::memory_order_relaxed));
    return true;
  }

 private:
  std::atomic<uint64_t> offered_{0};
};

}  // namespace warpseal::bench
