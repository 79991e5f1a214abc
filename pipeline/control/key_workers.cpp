#include "pipeline/control/key_workers.h"

#include <pthread.h>

#include "common/backoff.h"

namespace warpseal {
namespace {

// A short sleep even under load lets requests gather, which the GPU then takes in one copy.
constexpr std::chrono::microseconds kMinSleep{200};
constexpr std::chrono::microseconds kMaxSleep{2000};

bool serve_each(KeyBuilder& builder, std::deque<EpochRequests>& requests) {
  bool served = false;
  for (EpochRequests& of_lane : requests) served |= builder.serve(of_lane);
  return served;
}

}  // namespace

template <class Work>
KeyWorkers::Running KeyWorkers::launch(const Work& work) {
  Running running;
  for (size_t i = 0; i < count_; ++i) {
    running.push_back(std::async(std::launch::async, [this, work, i] {
      pthread_setname_np(pthread_self(), "key-worker");
      KeyBuilder builder(engine_, counters_);
      work(builder, i);
    }));
  }
  return running;
}

void KeyWorkers::build(std::span<const KeyLoad> loads, EpochRequests& requests) {
  const auto build_share = [&](KeyBuilder& builder, size_t worker, size_t workers) {
    const size_t first = loads.size() * worker / workers;
    builder.build(loads.subspan(first, loads.size() * (worker + 1) / workers - first));
    while (builder.serve(requests)) {
    }
  };
  if (loads.size() <= KeyBuilder::kMaxAtOnce) {
    return build_share(own_builder_, 0, 1);  // sooner than a thread starts
  }
  for (std::future<void>&worker :
       launch([&](KeyBuilder& builder, size_t number) { build_share(builder, number, count_); })) {
    worker.get();
  }
}

void KeyWorkers::serve(std::deque<EpochRequests>& requests) {
  if (!serving_.empty()) return;
  serving_ = launch([this, &requests](KeyBuilder& builder, size_t /*worker*/) {
    Backoff backoff(Duration::zero(), kMaxSleep, kMinSleep);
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
  for (std::future<void>& worker : serving_) {
    if (worker.valid() && worker.wait_for(Duration::zero()) == std::future_status::ready)
      worker.get();
  }
}

void KeyWorkers::stop() {
  stopping_ = true;
  serving_.clear();
}

}  // namespace warpseal
