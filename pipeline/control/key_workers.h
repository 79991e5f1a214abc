#pragma once

#include <deque>
#include <future>
#include <thread>

#include "pipeline/control/key_builder.h"

namespace warpseal {

// Threads that expand keys and build tables away from the lanes. One thread calls it.
class KeyWorkers {
 public:
  KeyWorkers(Engine& engine, size_t threads) : engine_(engine), count_(threads) {}
  ~KeyWorkers() { stop(); }
  KeyWorkers(const KeyWorkers&) = delete;
  KeyWorkers& operator=(const KeyWorkers&) = delete;

  // Returns when these, and all the epochs asked for so far, are built. Throws.
  void build(std::span<const KeyLoad> loads, EpochRequests& requests);

  // From now until stop(), they build epochs as the lanes ask. A lane cannot afford to wake a
  // thread, so they poll.
  void serve(std::deque<EpochRequests>& requests);
  // Throws what stopped a worker, if anything has.
  void check();
  void stop();

  const KeyCounters& counters() const { return counters_; }

 private:
  using Running = std::vector<std::future<void>>;

  template <class Work>
  Running launch(const Work& work);

  Engine& engine_;
  size_t count_;
  KeyCounters counters_;
  std::atomic<bool> stopping_{false};
  KeyBuilder own_builder_{engine_, counters_};
  Running serving_;
};

}  // namespace warpseal
