#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace warpseal {

// Threads that expand keys away from the lanes. Jobs that have not begun when the pool ends are
// abandoned.
class KeyWorkers {
 public:
  explicit KeyWorkers(size_t threads);

  // The future carries the job's exception, if it throws.
  std::future<void> submit(std::function<void()> job);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::packaged_task<void()>> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace warpseal
