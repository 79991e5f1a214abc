#pragma once

#include <rte_ring.h>

#include <atomic>
#include <vector>

#include "pipeline/io/packet_pool.h"

namespace warpseal::bench {

// A receive queue whose NIC is played by any number of threads. Each claims the next descriptors
// and fills them in its own time, and the driver stops at the first that is not done.
//
// The driver gets a buffer from the pool for each frame, as a NIC's does. Unlike a NIC's, the empty
// buffers wait apart from the descriptors, so a large ring uses many only during a backlog.
class ReceiveQueue {
 public:
  static constexpr size_t kMaxEmptyBuffers = 2048;

  // `descriptors` is a power of two.
  explicit ReceiveQueue(size_t descriptors)
      : descriptors_(descriptors),
        empty_(created_by_dpdk(rte_ring_create(unique_dpdk_name("refill").c_str(), 2 * descriptors,
                                               SOCKET_ID_ANY, RING_F_SP_ENQ),
                               "a receive queue")) {}

  void use(rte_mempool* pool) { pool_ = pool; }
  size_t size() const { return descriptors_.size(); }

  // The driver's side, for one lane at a time.
  size_t receive(Burst room) {
    const uint64_t first = next_;
    const size_t ring = size();
    const Descriptor* const descriptors = descriptors_.data();
    size_t count = 0;
    for (; count < room.size(); ++count) {
      const uint64_t place = first + count;
      const uintptr_t entry = descriptors[place & (ring - 1)].load(std::memory_order_acquire);
      if ((entry & 1) != lap_bit(place, ring)) break;
      room[count] = reinterpret_cast<rte_mbuf*>(entry & ~uintptr_t{1});
    }
    if (count == 0) return 0;
    refill(count);
    received_.store(next_ = first + count, std::memory_order_release);
    return count;
  }

  // The rest is the NIC's side, for any thread. Only claim() needs the lock.
  bool try_lock() {
    return !is_locked_.load(std::memory_order_relaxed) &&
           !is_locked_.exchange(true, std::memory_order_acquire);
  }
  void unlock() { is_locked_.store(false, std::memory_order_release); }

  // Descriptors that have been claimed, and that no lane has received.
  size_t in_use() const {
    const uint64_t received = received_.load(std::memory_order_acquire);
    return claimed_.load(std::memory_order_relaxed) - received;
  }
  // Whether the frame so far behind the next one is ready for a lane.
  bool is_ready(size_t behind) const {
    const uint64_t place = received_.load(std::memory_order_relaxed) + behind;
    const uintptr_t entry = descriptors_[place & (size() - 1)].load(std::memory_order_relaxed);
    return (entry & 1) == lap_bit(place, size());
  }
  // There is room. Returns the place for deliver().
  uint64_t claim(size_t frames) {
    const uint64_t place = claimed_.load(std::memory_order_relaxed);
    claimed_.store(place + frames, std::memory_order_relaxed);
    return place;
  }

  // The pool stands in for the buffers that a driver would have posted at its start.
  void take_buffers(Burst buffers) const {
    auto** slots = reinterpret_cast<void**>(buffers.data());
    unsigned left = 0;
    const size_t taken = rte_ring_mc_dequeue_burst(empty_.get(), slots, buffers.size(), &left);
    if (taken < buffers.size() &&
        rte_mempool_get_bulk(pool_, slots + taken, buffers.size() - taken) != 0) {
      throw std::runtime_error("the packet pool ran dry");
    }
    if (left <= kMaxEmptyBuffers) return;
    std::array<void*, kRefillStep> surplus;
    rte_mempool_put_bulk(
        pool_, surplus.data(),
        rte_ring_mc_dequeue_burst(empty_.get(), surplus.data(), surplus.size(), nullptr));
  }

  void deliver(uint64_t place, Burst frames) {
    const size_t ring = size();
    Descriptor* const descriptors = descriptors_.data();
    for (const rte_mbuf* frame : frames) {
      descriptors[place & (ring - 1)].store(
          reinterpret_cast<uintptr_t>(frame) | lap_bit(place, ring), std::memory_order_release);
      ++place;
    }
  }

 private:
  // A buffer's address, and in the lowest bit which lap of the ring it belongs to.
  using Descriptor = std::atomic<uintptr_t>;
  static constexpr size_t kRefillStep = 64;  // as DPDK's vector drivers

  static uintptr_t lap_bit(uint64_t place, size_t ring) { return (place & ring) == 0 ? 1 : 0; }

  void refill(size_t received) {
    std::array<void*, limits::kMaxRxBurst> buffers;
    size_t count = 0;
    for (unfilled_ += received; unfilled_ >= kRefillStep && count < buffers.size();) {
      unfilled_ -= kRefillStep;
      if (rte_mempool_get_bulk(pool_, &buffers[count], kRefillStep) == 0) count += kRefillStep;
    }
    if (count == 0) return;
    const size_t posted = rte_ring_sp_enqueue_burst(empty_.get(), buffers.data(), count, nullptr);
    if (posted < count) rte_mempool_put_bulk(pool_, &buffers[posted], count - posted);
  }

  std::vector<Descriptor> descriptors_;
  DpdkPointer<rte_ring, rte_ring_free> empty_;
  rte_mempool* pool_ = nullptr;
  alignas(64) uint64_t next_ = 0;
  size_t unfilled_ = 0;
  alignas(64) std::atomic<uint64_t> received_{0};  // next_, for the NIC
  alignas(64) std::atomic<uint64_t> claimed_{0};
  std::atomic<bool> is_locked_{false};
};

}  // namespace warpseal::bench
