#include "pipeline/engine/auto_engine.h"

#include <mutex>
#include <optional>
#include <vector>

#include "cipher/bulk/bulk.h"
#include "cipher/secret.h"
#include "pipeline/engine/auto/calibration.h"

namespace warpseal {
namespace {

struct CostTable {
  std::vector<SuiteCosts> by_suite;
  std::vector<uint8_t> suite_of_slot;

  const SuiteCosts& operator()(const Job& job) const {
    return by_suite[suite_of_slot[static_cast<size_t>(job.key)]];
  }
};

// In all_suites(). Costs only choose the engine, so any other suite may have those of the first.
uint8_t index_of(const Suite& suite) {
  const auto suites = all_suites();
  for (size_t i = 0; i < suites.size(); ++i) {
    if (&suites[i] == &suite) return static_cast<uint8_t>(i);
  }
  return 0;
}

// The records are the GPU's. Copying them for the CPU costs little beside its cipher.
class AutoQueue final : public EngineQueue {
 public:
  AutoQueue(Engine& cpu, Engine& gpu, const CostTable& costs, const QueueShape& shape)
      : cpu_(cpu.make_queue({1, shape.jobs_per_batch, shape.node})),
        gpu_(gpu.make_queue(shape)),
        costs_(costs),
        with_gpu_since_(shape.batches) {}

  std::span<Job> jobs(size_t batch) override { return gpu_->jobs(batch); }
  std::span<JobResult> results(size_t batch) override { return gpu_->results(batch); }
  bool is_waking() const override { return gpu_->is_waking(); }
  void note_idle(Duration time) override {
    with_gpu_ == 0 ? chooser_.note_idle(time) : chooser_.note_wait(time);
  }

  EngineKind start(size_t batch, size_t count) override {
    const Instant now = Clock::now();
    const auto own = jobs(batch).first(count);
    if (!chooser_.prefers_cpu(own, with_gpu_ == 0 ? Duration() : gpu_time_, costs_)) {
      with_gpu_since_[batch] = now;
      ++with_gpu_;
      gpu_->start(batch, count);
      return EngineKind::kGpu;
    }
    std::ranges::copy(own, cpu_->jobs(0).begin());
    std::fill_n(cpu_->results(0).begin(), count, JobResult{});
    cpu_->start(0, count);
    std::copy_n(cpu_->results(0).begin(), count, results(batch).begin());
    chooser_.note_cpu_batch(Clock::now() - now);
    return EngineKind::kCpu;
  }

  BatchState poll(size_t batch) override {
    std::optional<Instant>& since = with_gpu_since_[batch];
    if (!since) return BatchState::kFinished;
    const BatchState state = gpu_->poll(batch);
    if (state == BatchState::kFinished) {
      gpu_time_ = Clock::now() - *since;
      since.reset();
      --with_gpu_;
    }
    return state;
  }

 private:
  std::unique_ptr<EngineQueue> cpu_;
  std::unique_ptr<EngineQueue> gpu_;
  const CostTable& costs_;
  Chooser chooser_;
  std::vector<std::optional<Instant>> with_gpu_since_;
  size_t with_gpu_ = 0;
  Duration gpu_time_{};  // of the last batch
};

struct BothAttachments final : Attachment {
  std::unique_ptr<Attachment> cpu;
  std::unique_ptr<Attachment> gpu;
};

class PairedEngine final : public Engine {
 public:
  // Without costs, all batches go to the GPU.
  PairedEngine(std::unique_ptr<Engine> cpu, std::unique_ptr<Engine> gpu,
               std::optional<CostTable> costs)
      : cpu_(std::move(cpu)), gpu_(std::move(gpu)), costs_(std::move(costs)) {}

  EngineKind kind() const override { return costs_ ? EngineKind::kAuto : EngineKind::kGpu; }
  Standby* standby() override { return &standby_; }
  std::optional<std::string> failure() const override {
    const std::lock_guard lock(mutex_);
    return gpu_error_ ? gpu_error_ : gpu_->failure();
  }
  std::string description() const override {
    return gpu_->description() + (costs_ ? "; " + cpu_->description() : "");
  }
  QueueShape preferred_shape() const override { return gpu_->preferred_shape(); }

  std::unique_ptr<Attachment> attach(Bytes memory) override {
    auto both = std::make_unique<BothAttachments>();
    both->cpu = cpu_->attach(memory);
    set_up_gpu([&] { both->gpu = gpu_->attach(memory); });
    return both;
  }
  std::unique_ptr<EngineQueue> make_queue(const QueueShape& shape) override {
    std::unique_ptr<EngineQueue> queue;
    set_up_gpu([&] {
      queue = costs_ ? std::make_unique<AutoQueue>(*cpu_, *gpu_, *costs_, shape)
                     : gpu_->make_queue(shape);
    });
    return queue != nullptr ? std::move(queue) : cpu_->make_queue(shape);
  }

  void load_keys(std::span<const KeyLoad> loads) override {
    for (size_t done = 0; done < loads.size(); done += kKeysAtOnce) {
      load_into_both(loads.subspan(done, std::min(kKeysAtOnce, loads.size() - done)));
    }
    if (!costs_) return;
    for (const auto& [slot, key] : loads) {
      // The lanes read the neighbouring entries all the time.
      const uint8_t suite = index_of(*key.suite);
      uint8_t& noted = costs_->suite_of_slot[static_cast<size_t>(slot)];
      if (noted != suite) noted = suite;
    }
  }
  void wipe_key(KeySlot slot) override {
    cpu_->wipe_key(slot);
    call_gpu([&] { gpu_->wipe_key(slot); });
  }

 private:
  static constexpr size_t kKeysAtOnce = 16;

  // SEAL's tables are most of its keys' cost, and the same on both engines.
  void load_into_both(std::span<const KeyLoad> loads) {
    std::array<KeyLoad, kKeysAtOnce> room{};
    const auto shared = std::span(room).first(loads.size());
    std::ranges::copy(loads, shared.begin());
    SecretVector<seal::Key> tables;
    for (auto& [slot, key] : shared) {
      if (key.suite->transform != Transform::kSeal || key.key.empty()) continue;
      tables.reserve(loads.size());
      bulk::routines(bulk::best_path()).seal_expand_key(key.key, tables.emplace_back());
      key.seal_tables = &tables.back();
    }
    cpu_->load_keys(shared);
    call_gpu([&] { gpu_->load_keys(shared); });
  }

  // A GPU that has failed is not called again, since the call might never return.
  template <class Call>
  void call_gpu(const Call& call) {
    try {
      if (!standby_.has_taken_over) call();
    } catch (const EngineUnavailable& why) {
      const std::lock_guard lock(mutex_);
      gpu_error_ = why.what();
      standby_.has_taken_over = true;
    }
  }

  // With engine = "gpu", a failure during set-up stops the start.
  template <class Call>
  void set_up_gpu(const Call& call) {
    costs_ ? call_gpu(call) : call();
  }

  std::unique_ptr<Engine> cpu_;
  std::unique_ptr<Engine> gpu_;
  std::optional<CostTable> costs_;
  Standby standby_{*cpu_};
  mutable std::mutex mutex_;
  std::optional<std::string> gpu_error_;
};

}  // namespace

std::unique_ptr<Engine> make_auto_engine(std::unique_ptr<Engine> cpu, std::unique_ptr<Engine> gpu,
                                         size_t key_slots) {
  CostTable costs{calibrate(*cpu, *gpu), std::vector<uint8_t>(key_slots)};
  return std::make_unique<PairedEngine>(std::move(cpu), std::move(gpu), std::move(costs));
}

std::unique_ptr<Engine> make_backed_engine(std::unique_ptr<Engine> cpu,
                                           std::unique_ptr<Engine> gpu) {
  return std::make_unique<PairedEngine>(std::move(cpu), std::move(gpu), std::nullopt);
}

}  // namespace warpseal
