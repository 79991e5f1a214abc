#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "common/doorbell.h"
#include "pipeline/control/state_store.h"

namespace warpseal {

// Saves the state on a thread of its own, so that a slow disk holds up nothing else. It tries a
// failed save again each second. One thread at a time calls it.
class StateWriter {
 public:
  // Saves are numbered from 1, and each includes those before it.
  using SaveId = uint64_t;

  // Locks the folder and loads it into `state`. It rings after each attempt to save.
  StateWriter(const std::filesystem::path& folder, State& state, std::shared_ptr<Doorbell> bell);
  // What has not been saved by then is lost, as in a crash.
  ~StateWriter();
  StateWriter(const StateWriter&) = delete;
  StateWriter& operator=(const StateWriter&) = delete;

  SaveId submit(State changes);
  // The last save. Its counters may be lower than earlier ones.
  SaveId submit_final(State whole);
  SaveId saved() const;
  // Whether wait() would return or throw at once.
  bool has_ended(SaveId save) const;
  // Throws if the save fails, or if the disk takes longer than limits::kStateSaveTime.
  void wait(SaveId save) const;
  // Why the state on disk is falling behind, if it is.
  std::optional<std::string> trouble() const;

 private:
  struct Work;  // shared with the thread, which a hung disk may keep for longer than this object

  static void run(Work& work);

  std::shared_ptr<Work> work_;
  std::thread thread_;
};

}  // namespace warpseal
