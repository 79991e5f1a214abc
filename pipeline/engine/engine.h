// An engine runs batches of jobs. It knows nothing of IP, replay or order.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cipher/suite.h"
#include "common/bytes.h"
#include "common/cores.h"
#include "common/time.h"
#include "pipeline/engine/job.h"

namespace warpseal {

namespace seal {
struct Key;
}

enum class EngineKind : uint8_t { kCpu, kGpu, kAuto };
// Those on which a batch can run.
inline constexpr std::array kEngineKinds{EngineKind::kCpu, EngineKind::kGpu};

constexpr std::string_view name_of(EngineKind kind) {
  return kind == EngineKind::kCpu ? "cpu" : kind == EngineKind::kGpu ? "gpu" : "auto";
}

// An engine cannot be used on this machine; what() says why.
class EngineUnavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// All that stays the same for the packets of one SA, or of one of its epochs.
struct SaKey {
  const Suite* suite;
  // suite->key_bytes(). With epochs: the epoch's key, or none for a slot that can only verify.
  ConstBytes key;
  ConstBytes auth_key;
  uint32_t spi;
  bool esn;
  const seal::Key* seal_tables = nullptr;  // those of `key`, if the caller has them already

  ConstBytes cipher_key() const { return key.first(key.size() - suite->salt_bytes); }
  // Little-endian, like the words of a Block.
  uint32_t salt() const {
    return suite->salt_bytes == 0 ? 0 : load_native<uint32_t>(key.last(4).data());
  }
};

// The cheapest one. It needs no epoch.
constexpr Operation operation_that_authenticates(const Suite& suite) {
  return suite.hmac == Hmac::kNone ? Operation::kOpen : Operation::kVerify;
}

struct KeyLoad {
  KeySlot slot;
  SaKey key;
};

enum class BatchState : uint8_t {
  kRunning,
  kFinished,
  kFailed,  // no result is valid, and the engine may yet write to the packets
};

// One lane's batches. Only that lane calls it; no call blocks or allocates.
class EngineQueue {
 public:
  virtual ~EngineQueue() = default;

  // A batch's records, in memory that the engine can reach. Hands off while it runs.
  virtual std::span<Job> jobs(size_t batch) = 0;
  virtual std::span<JobResult> results(size_t batch) = 0;

  // Starts the first `count` jobs, at least one, and says where. The caller has set their results
  // to kNotDone, in case the batch fails.
  virtual EngineKind start(size_t batch, size_t count) = 0;
  virtual BatchState poll(size_t batch) = 0;

  // Whether some thread is still in the call that starts the device, which is no fault of that.
  virtual bool is_waking() const { return false; }

  // For a queue that decides whether the lane can afford to run a batch itself.
  virtual void note_idle(Duration /*time*/) {}
};

struct QueueShape {
  size_t batches;
  size_t jobs_per_batch;
  NumaNode node = kAnyNode;  // of the lane
};

// Keeps packet memory reachable for an engine while it lives.
class Attachment {
 public:
  virtual ~Attachment() = default;
};

class Engine;

// An engine with all the keys of another, which takes over for good when that one fails. It is set
// before a key that the other lacks is used, so no result counts that arrives after it.
struct Standby {
  Engine& engine;
  std::atomic<bool> has_taken_over{false};
};

// Any thread may call an engine, but off the data path: these calls may block, and throw. An engine
// outlives its queues and attachments, and wipes its keys when it ends.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual EngineKind kind() const = 0;
  virtual std::string description() const = 0;
  virtual QueueShape preferred_shape() const = 0;

  virtual Standby* standby() { return nullptr; }
  // What the device has reported, if it has failed and said why. It does not block.
  virtual std::optional<std::string> failure() const { return std::nullopt; }

  // `memory` begins and ends on page boundaries.
  virtual std::unique_ptr<Attachment> attach(Bytes memory) = 0;
  virtual std::unique_ptr<EngineQueue> make_queue(const QueueShape& shape) = 0;

  // No job that names the slot may be in flight during these calls. A job ends as kNotDone if its
  // slot is wiped, was never loaded, or was loaded with a suite that is not supported.
  virtual void load_keys(std::span<const KeyLoad> loads) = 0;
  virtual void wipe_key(KeySlot slot) = 0;

  void load_key(KeySlot slot, const SaKey& key) { load_keys(std::array{KeyLoad{slot, key}}); }
};

}  // namespace warpseal
