#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <vector>

namespace warpseal {

// Tells one writer when its readers have let go of what it has replaced. Unlike with plain RCU, a
// reader may keep a pointer for many rounds, as a lane does while an engine has its packets.
class Rcu {
 public:
  explicit Rcu(size_t readers) : released_(readers) {}

  // For readers. To release a revision is to hold nothing that was taken away before it.
  uint64_t latest() const { return latest_.load(std::memory_order_acquire); }
  void release(size_t reader, uint64_t revision) {
    released_[reader].revision.store(revision, std::memory_order_release);
  }

  // The rest is for the writer. Its changes so far belong to this revision.
  uint64_t next() const { return latest() + 1; }
  void publish() { latest_.store(next(), std::memory_order_release); }
  // For an object that readers can no longer find.
  void retire(std::shared_ptr<const void> object) {
    retired_.emplace_back(next(), std::move(object));
  }

  uint64_t released_by_all() const {
    uint64_t least = UINT64_MAX;
    for (const Reader& reader : released_) {
      least = std::min(least, reader.revision.load(std::memory_order_acquire));
    }
    return least;
  }
  bool has_retired() const { return !retired_.empty(); }
  void reclaim(uint64_t released) {
    while (!retired_.empty() && retired_.front().first <= released) retired_.pop_front();
  }

 private:
  struct alignas(64) Reader {
    std::atomic<uint64_t> revision{0};
  };

  alignas(64) std::atomic<uint64_t> latest_{0};
  std::vector<Reader> released_;
  alignas(64) std::deque<std::pair<uint64_t, std::shared_ptr<const void>>> retired_;
};

}  // namespace warpseal
