#pragma once

#include "pipeline/engine/scheduler.h"
#include "pipeline/ipsec/grant.h"
#include "pipeline/lane/prefetcher.h"

namespace warpseal {

// Frames that a lane has received, but not looked at, since most will be for one of its inbound
// SAs. Any lane may decrypt those, and the owner then finishes all the frames in their order. The
// owner keeps the SA alive throughout.
struct InputBurst {
  enum class Outcome : uint8_t {
    kOtherTraffic,  // unprocessed, and not the SA's
    kDeferred,      // unprocessed, and perhaps the SA's
    kSubmitted,     // the helper's engine has it
    kDecrypted,     // the owner completes the job
    kReady,         // a frame to send, if the replay window and the lifetime allow
    kDropped,
  };
  struct Record {
    uint64_t sequence;
    uint16_t length;  // these two are for kReady
    PortId port;
    Outcome outcome;
  };
  struct FinishedJob {
    Job job;
    Ticket ticket;
    JobResult result;
  };

  // From the owner.
  InboundSa* sa = nullptr;
  std::optional<PortId> port;  // none: they come from the handoff ring
  size_t count = 0;
  esp::InputGrant grant;

  // The helper's.
  alignas(64) InputBurst* next_of_helper = nullptr;
  uint32_t helper = 0;
  size_t prepared = 0;
  size_t unprocessed = 0;
  size_t completed = 0;  // no record before this one is kSubmitted
  size_t jobs = 0;       // with the engine
  alignas(64) std::atomic<bool> is_done{false};

  alignas(64) std::array<rte_mbuf*, limits::kSharedBurst + kPrefetchToL2> packets;
  std::array<Record, limits::kSharedBurst> records;
  std::array<FinishedJob, limits::kSharedBurst> finished;  // for kDecrypted
};

// Each lane's ring of bursts. The lane posts them, and whichever lane has time claims the next.
class InputBursts {
 public:
  class Ring {
   public:
    InputBurst& operator[](uint64_t place) { return bursts_[place % bursts_.size()]; }
    uint64_t posted() const { return posted_.load(std::memory_order_acquire); }
    uint64_t claimed() const { return claimed_.load(std::memory_order_relaxed); }
    void post() { posted_.store(posted() + 1, std::memory_order_release); }
    InputBurst* claim() {
      uint64_t next = claimed();
      const bool has_won = next < posted() && claimed_.compare_exchange_strong(
                                                  next, next + 1, std::memory_order_relaxed);
      return has_won ? &(*this)[next] : nullptr;
    }

   private:
    alignas(64) std::atomic<uint64_t> posted_{0};
    alignas(64) std::atomic<uint64_t> claimed_{0};
    std::array<InputBurst, limits::kSharedBursts> bursts_;
  };

  // A bit for each lane, which that lane alone changes.
  class alignas(64) LaneSet {
   public:
    uint64_t bits() const { return bits_.load(std::memory_order_relaxed); }
    void set(size_t lane, bool is_member) {
      const uint64_t bit = uint64_t{1} << lane;
      if (((bits() & bit) != 0) != is_member) bits_.fetch_xor(bit, std::memory_order_relaxed);
    }

   private:
    std::atomic<uint64_t> bits_{0};
  };

  explicit InputBursts(size_t lanes) : rings(lanes > 1 ? lanes : 0) {}

  std::vector<Ring> rings;
  LaneSet posting;
  LaneSet spare;  // they have lately kept up with their own queues
};

}  // namespace warpseal
