#include "pipeline/keys/key_workers.h"

#include <pthread.h>

namespace warpseal {

KeyWorkers::KeyWorkers(size_t threads) {
  for (size_t i = 0; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

std::future<void> KeyWorkers::submit(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  auto done = jobs_.emplace_back(std::move(job)).get_future();
  wake_.notify_one();
  return done;
}

void KeyWorkers::work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "key-worker");
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return !jobs_.empty(); }) && !stop.stop_requested()) {
    auto job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    lock.lock();
  }
}

}  // namespace warpseal
