#pragma once

#include <cuda_runtime_api.h>

#include "gpu/device_key.h"
#include "gpu/link_gate.h"

namespace warpseal::gpu {

struct BatchLaunch {
  const Job* jobs;        // pinned host memory
  JobResult* results;     // pinned host memory
  uint32_t* finished;     // pinned host memory: becomes `ticket` after all other writes have landed
  uint32_t* blocks_done;  // device memory: zero between launches
  LinkGate* gate;
  const DeviceKey* keys;
  uint32_t count;
  uint32_t longest_job;
  uint32_t ticket;
};

// Loads the kernel and raises its shared memory limit. Once, before any launch.
cudaError_t prepare_gcm_kernel();
cudaError_t launch_gcm_kernel(const BatchLaunch& batch, cudaStream_t stream);

}  // namespace warpseal::gpu
