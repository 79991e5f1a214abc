#include "pipeline/engine/cpu/cipher_workers.h"

#include <pthread.h>

#include "common/backoff.h"
#include "common/limits.h"
#include "common/mailbox.h"

namespace warpseal::cpu {

// One lane's batches, as it and the workers share them.
struct CipherWorkers::SharedQueue {
  struct alignas(64) Batch {
    std::vector<Job> jobs;
    std::vector<JobResult> results;
    size_t count = 0;
    std::atomic<bool> running{false};
  };

  explicit SharedQueue(size_t count) : batches(count), started(count) {}

  std::vector<Batch> batches;
  Mailbox<Batch*> started;
};

class CipherWorkers::Queue final : public EngineQueue {
 public:
  Queue(CipherWorkers& workers, size_t batches, size_t jobs_per_batch)
      : workers_(workers), shared_(std::make_shared<SharedQueue>(batches)) {
    for (SharedQueue::Batch& batch : shared_->batches) {
      batch.jobs.resize(jobs_per_batch);
      batch.results.resize(jobs_per_batch);
    }
    const std::lock_guard lock(workers_.mutex_);
    workers_.queues_.push_back(shared_);
    ++workers_.queues_version_;
  }

  // The packets' memory may go next, so no worker may still have a batch.
  ~Queue() override {
    for (const SharedQueue::Batch& batch : shared_->batches) {
      while (batch.running) std::this_thread::yield();
    }
    const std::lock_guard lock(workers_.mutex_);
    std::erase(workers_.queues_, shared_);
    ++workers_.queues_version_;
  }

  std::span<Job> jobs(size_t batch) override { return shared_->batches[batch].jobs; }
  std::span<JobResult> results(size_t batch) override { return shared_->batches[batch].results; }

  EngineKind start(size_t index, size_t count) override {
    SharedQueue::Batch& batch = shared_->batches[index];
    batch.count = count;
    batch.running.store(true, std::memory_order_relaxed);
    shared_->started.post(&batch);
    return EngineKind::kCpu;
  }

  BatchState poll(size_t index) override {
    const bool running = shared_->batches[index].running.load(std::memory_order_acquire);
    return running ? BatchState::kRunning : BatchState::kFinished;
  }

 private:
  CipherWorkers& workers_;
  std::shared_ptr<SharedQueue> shared_;
};

CipherWorkers::CipherWorkers(size_t threads, std::span<const Key> keys, bulk::Path path) {
  for (size_t i = 0; i < threads; ++i) {
    threads_.emplace_back([this, runner = BatchRunner(keys, path, limits::kMaxBatchPackets)](
                              const std::stop_token& stop) mutable { work(runner, stop); });
  }
}

std::unique_ptr<EngineQueue> CipherWorkers::make_queue(const QueueShape& shape) {
  return std::make_unique<Queue>(*this, shape.batches, shape.jobs_per_batch);
}

void CipherWorkers::work(BatchRunner& runner, const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "cipher-worker");
  Backoff backoff(std::chrono::microseconds(50), std::chrono::microseconds(200));
  std::vector<std::shared_ptr<SharedQueue>> queues;
  for (uint64_t version = 0; !stop.stop_requested(); backoff.rest(Clock::now())) {
    if (version != queues_version_) {
      const std::lock_guard lock(mutex_);
      queues = queues_;
      version = queues_version_;
    }
    for (const auto& queue : queues) {
      const auto taken = queue->started.take();
      if (!taken) continue;
      SharedQueue::Batch& batch = **taken;
      runner.run(std::span(batch.jobs).first(batch.count), batch.results);
      batch.running.store(false, std::memory_order_release);
      backoff.note_work(Clock::now());
    }
  }
}

}  // namespace warpseal::cpu
