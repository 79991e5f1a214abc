#include "daemon/monitoring/gpu_sensors.h"

#include <dlfcn.h>

namespace warpseal {
namespace {

// Says whether the function is there, and succeeded.
template <class... Arguments>
bool call_nvml(void* library, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

}  // namespace

std::unique_ptr<GpuSensors> GpuSensors::open() {
  // It stays loaded, since it may have started threads.
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library == nullptr || !call_nvml(library, "nvmlInit_v2")) return nullptr;
  return std::unique_ptr<GpuSensors>(new GpuSensors(library));
}

GpuSensors::~GpuSensors() {
  call_nvml(library_, "nvmlShutdown");
}

std::vector<GpuSensors::Reading> GpuSensors::read() const {
  unsigned count = 0;
  if (!call_nvml(library_, "nvmlDeviceGetCount_v2", &count)) return {};
  std::vector<Reading> readings(count);
  for (unsigned i = 0; i < count; ++i) {
    void* device = nullptr;
    if (!call_nvml(library_, "nvmlDeviceGetHandleByIndex_v2", i, &device)) continue;
    struct {
      unsigned gpu;
      unsigned memory;
    } percent{};
    if (call_nvml(library_, "nvmlDeviceGetUtilizationRates", device, &percent)) {
      readings[i].busy = percent.gpu / 100.0;
    }
    if (Memory memory{}; call_nvml(library_, "nvmlDeviceGetMemoryInfo", device, &memory)) {
      readings[i].memory = memory;
    }
  }
  return readings;
}

}  // namespace warpseal
