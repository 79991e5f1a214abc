#pragma once

#include <optional>
#include <thread>

#include "pipeline/lane/lane.h"

namespace warpseal {

// Steps a lane until this object ends. A lane with nothing to do first polls, then sleeps for
// longer and longer, up to `max_sleep`; with zero it always polls.
class LaneThread {
 public:
  // Without a `core`, the kernel places the thread. Throws if it cannot run there.
  LaneThread(Lane& lane, size_t index, std::optional<unsigned> core, Duration max_sleep);

  void request_stop() { thread_.request_stop(); }

 private:
  std::jthread thread_;
};

}  // namespace warpseal
