#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace warpseal {

// Load and memory of the machine's GPUs, from NVML. That comes with NVIDIA's driver, so it is
// loaded when the daemon runs. Any thread may read.
class GpuSensors {
 public:
  struct Memory {  // as nvmlMemory_t
    uint64_t total;
    uint64_t free;
    uint64_t used;
  };
  // A GPU that is partitioned, or has failed, leaves some out.
  struct Reading {
    std::optional<double> busy;  // as a fraction
    std::optional<Memory> memory;
  };

  // Null without NVML.
  static std::unique_ptr<GpuSensors> open();
  ~GpuSensors();
  GpuSensors(const GpuSensors&) = delete;
  GpuSensors& operator=(const GpuSensors&) = delete;

  // In nvidia-smi's order.
  std::vector<Reading> read() const;

 private:
  explicit GpuSensors(void* library) : library_(library) {}

  void* library_;
};

}  // namespace warpseal
