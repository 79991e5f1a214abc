#include "pipeline/keys/key_workers.h"

#include <pthread.h>

#include <utility>

#include "common/backoff.h"

namespace warpseal {
namespace {

// A short nap even under load lets requests gather, which the GPU then takes in one copy.
constexpr std::chrono::microseconds kLeastNap{200};
constexpr std::chrono::microseconds kMostNap{2000};

bool serve_each(KeyBuilder& builder, std::deque<EpochRequests>& requests) {
  bool served = false;
  for (EpochRequests& of_lane : requests) served |= builder.serve(of_lane);
  return served;
}

}  // namespace

template <class Work>
void KeyWorkers::launch(const Work& work) {
  for (size_t i = 0; i < count_; ++i) {
    running_.push_back(std::async(std::launch::async, [this, work, i] {
      pthread_setname_np(pthread_self(), "key-worker");
      KeyBuilder builder(engine_, counters_);
      work(builder, i);
    }));
  }
}

void KeyWorkers::build(std::span<const KeyLoad> loads, std::deque<EpochRequests>& requests) {
  launch([this, loads, &requests](KeyBuilder& builder, size_t worker) {
    const size_t first = loads.size() * worker / count_;
    builder.build(loads.subspan(first, loads.size() * (worker + 1) / count_ - first));
    while (serve_each(builder, requests)) {
    }
  });
  for (std::future<void>& worker : std::exchange(running_, {})) worker.get();
}

void KeyWorkers::serve(std::deque<EpochRequests>& requests) {
  launch([this, &requests](KeyBuilder& builder, size_t /*worker*/) {
    Backoff backoff(Duration::zero(), kMostNap, kLeastNap);
    while (!stopping_) {
      if (serve_each(builder, requests)) {
        backoff.note_work(Clock::now());
      } else {
        backoff.rest(Clock::now());
      }
    }
  });
}

void KeyWorkers::check() {
  for (std::future<void>& worker : running_) {
    if (worker.valid() && worker.wait_for(Duration::zero()) == std::future_status::ready)
      worker.get();
  }
}

void KeyWorkers::stop() {
  stopping_ = true;
  running_.clear();
}

}  // namespace warpseal
