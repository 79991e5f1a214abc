#pragma once

#include <cuda_runtime_api.h>

#include "gpu/batch_plan.h"
#include "gpu/device_key.h"
#include "gpu/link_gate.h"

namespace warpseal::gpu {

struct BatchLaunch {
  BatchPlan plan;         // its order lies in pinned host memory
  const Job* jobs;        // pinned host memory
  JobResult* results;     // pinned host memory
  uint32_t* finished;     // pinned host memory: becomes `ticket` after all other writes have landed
  uint32_t* blocks_done;  // device memory: zero between launches
  LinkGate* gate;
  const DeviceKey* keys;
  const uint8_t* pilsung_sboxes;
  uint32_t ticket;
};

// Loads the kernel and raises its shared memory limit. Once, before any launch.
cudaError_t prepare_batch_kernel();
cudaError_t launch_batch_kernel(const BatchLaunch& batch, cudaStream_t stream);

}  // namespace warpseal::gpu
