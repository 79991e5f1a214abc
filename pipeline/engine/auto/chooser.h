#pragma once

#include <algorithm>
#include <span>

#include "common/time.h"
#include "pipeline/engine/job.h"

namespace warpseal {

// In nanoseconds, for a job of some length.
struct Cost {
  float fixed = 0;
  float per_byte = 0;

  float of(const Job& job) const { return fixed + per_byte * static_cast<float>(job.length); }
};

struct SuiteCosts {
  Cost cpu;        // among many
  Cost cpu_alone;  // more, where a cipher or hash is fast only on many packets at once
  Cost gpu_alone;
};

// Decides whether one lane's next batch runs on the lane's own core. It does if it would end sooner
// there, and if the lane has been idle for long enough to pay for it. So a lane that is busy gives
// all to the GPU, and one that waits for a full link works beside it.
class Chooser {
 public:
  // Time spent waiting for the GPU; and time with nothing to wait for.
  void note_wait(Duration time) { credit_ = std::min(credit_ + kWorkPerIdle * time, kMaxCredit); }
  void note_idle(Duration time) { credit_ = std::min(credit_ + kWorkPerIdle * time, kIdleCredit); }
  void note_cpu_batch(Duration time) { credit_ -= time; }

  // `gpu_backlog` is how long the GPU is taking over batches, or zero if it has none of this
  // lane's. `costs_of(job)` returns SuiteCosts.
  template <class CostsOf>
  bool prefers_cpu(std::span<const Job> jobs, Duration gpu_backlog, const CostsOf& costs_of) const {
    // A sample, since going through a whole batch would cost a busy lane a tenth of its time.
    const size_t step = jobs.size() / kSampledJobs | 1;
    float cpu_sum = 0;
    float sampled = 0;
    float cpu_min = 0;
    float gpu = nanoseconds_in(gpu_backlog) / kBacklogShares;
    for (size_t i = 0; i < jobs.size(); i += step, ++sampled) {
      const SuiteCosts& costs = costs_of(jobs[i]);
      cpu_sum += costs.cpu.of(jobs[i]);
      cpu_min = std::max(cpu_min, costs.cpu_alone.of(jobs[i]));
      gpu = std::max(gpu, costs.gpu_alone.of(jobs[i]));
    }
    const float cpu = cpu_sum / sampled * static_cast<float>(jobs.size());
    // An idle lane may exceed its credit once, for a lone packet that is slow on both.
    const bool is_idle = gpu_backlog == Duration::zero() && credit_ >= kIdleCredit;
    const Duration affordable = is_idle ? kMaxCredit : credit_;
    return std::max(cpu, cpu_min) <= std::min(gpu, nanoseconds_in(affordable));
  }

 private:
  static constexpr size_t kSampledJobs = 12;
  static constexpr int kWorkPerIdle = 3;
  // The lane feeds the GPU nothing while it runs a batch, so it must be back long before the
  // backlog has drained.
  static constexpr float kBacklogShares = 4;
  // Also the longest that a lane leaves its queues and the GPU unattended.
  static constexpr Duration kMaxCredit = std::chrono::microseconds(200);
  // An idle period says nothing of the burst that ends it, which the GPU should get at once.
  static constexpr Duration kIdleCredit = std::chrono::microseconds(25);

  static float nanoseconds_in(Duration time) {
    return std::chrono::duration<float, std::nano>(time).count();
  }

  Duration credit_ = kIdleCredit;
};

}  // namespace warpseal
