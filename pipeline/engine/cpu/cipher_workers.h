#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "pipeline/engine/cpu/batch_runner.h"

namespace warpseal::cpu {

// Threads that take whole batches from every lane, so that one tunnel can use several cores. The
// lane's scheduler puts them back in order.
class CipherWorkers {
 public:
  CipherWorkers(size_t threads, std::span<const Key> keys, bulk::Path path);

  // It ends before the workers do.
  std::unique_ptr<EngineQueue> make_queue(const QueueShape& shape);

 private:
  struct SharedQueue;
  class Queue;

  void work(BatchRunner& runner, const std::stop_token& stop);

  std::mutex mutex_;
  std::vector<std::shared_ptr<SharedQueue>> queues_;
  std::atomic<uint64_t> queues_version_{0};
  std::vector<std::jthread> threads_;
};

}  // namespace warpseal::cpu
