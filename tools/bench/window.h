#pragma once

#include <atomic>
#include <cstdint>

namespace warpseal::bench {

// Bounds the packets that sources have offered and that have not yet passed some point. A lane
// leaves packets in the port's queue only while its own engine is busy. It drops what another lane,
// a key worker or the sink cannot take, so sources that keep their queues full have to wait for
// those. Any thread may use it.
class alignas(64) Window {
 public:
  // How far the packets have come, and how many more may be under way.
  struct Edge {
    uint64_t passed;
    size_t size;
  };

  // While nothing is in flight.
  void reset(const Edge& edge) { offered_ = edge.passed; }

  bool has_room(size_t packets, const Edge& edge) const {
    return offered_.load(std::memory_order_relaxed) + packets <= edge.passed + edge.size;
  }
  bool is_half_empty(const Edge& edge) const { return has_room(edge.size / 2, edge); }

  bool reserve(size_t packets, const Edge& edge) {
    uint64_t offered = offered_.load(std::memory_order_relaxed);
    do {
      if (offered + packets > edge.passed + edge.size) return false;
    } while (
        !offered_.compare_exchange_weak(offered, offered + packets, std::memory_order_relaxed));
    return true;
  }
  void cancel(size_t packets) { offered_.fetch_sub(packets, std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> offered_{0};
};

}  // namespace warpseal::bench
