// The key slots of one SA whose suite has epochs. The SA's lane decides which epoch each slot holds
// and asks for it; a key worker builds it. A slot is built anew only when no job is using it.
#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "cipher/secret.h"
#include "cipher/suite.h"
#include "common/mailbox.h"
#include "pipeline/ipsec/iv.h"

namespace warpseal {

// What the epochs' keys are made from.
struct EpochSecret {
  const Suite* suite;
  SecretBytes key;
  SecretBytes auth_key;
  uint32_t spi;
  bool esn;
};

struct EpochSlot {
  const EpochSecret* secret = nullptr;
  KeySlot key{};
  Epoch epoch{};
  // The lane sets it when it asks, and changes nothing above until a worker has cleared it.
  std::atomic<bool> building{false};
  // The lane's alone.
  uint32_t jobs = 0;
  uint64_t asked = 0;  // its place among the ring's requests, from 1

  bool is_built() const { return asked != 0 && !building.load(std::memory_order_acquire); }
};

// One for each lane.
using EpochRequests = Mailbox<EpochSlot*>;

class EpochRing {
 public:
  static constexpr size_t kMinSlots = 6;

  EpochRing(EpochSecret secret, KeySlot first, size_t slots, EpochRequests& requests);
  EpochRing(const EpochRing&) = delete;
  EpochRing& operator=(const EpochRing&) = delete;
  virtual ~EpochRing() = default;

  // Before a lane has it.
  void ask_through(EpochRequests& requests) { requests_ = &requests; }
  bool is_building() const {
    return std::ranges::any_of(slots_, [](const EpochSlot& slot) { return slot.building.load(); });
  }

 protected:
  EpochSlot& slot_of(KeySlot key) {
    return slots_[static_cast<uint32_t>(key) - static_cast<uint32_t>(slots_[0].key)];
  }
  void request(EpochSlot& slot, Epoch epoch);

  std::vector<EpochSlot> slots_;

 private:
  EpochSecret secret_;
  EpochRequests* requests_;
  uint64_t asked_ = 0;
};

// Keeps every slot that is not in use filled with the epochs to come.
class OutboundEpochs : public EpochRing {
 public:
  struct Turn {
    KeySlot key;
    Iv iv;
  };

  OutboundEpochs(EpochSecret secret, KeySlot first, size_t slots, EpochRequests& requests,
                 Epoch start, uint64_t epoch_bytes);

  bool is_ready() const { return spent_ < slots_.size() && slots_[current_].is_built(); }

  // For one job, when is_ready().
  Turn take(size_t payload_bytes) {
    EpochSlot& slot = slots_[current_];
    ++slot.jobs;
    const Turn turn{slot.key, slot.epoch.iv(index_++)};
    bytes_ += payload_bytes;
    if (bytes_ >= epoch_bytes_ || index_in_epoch(index_) == 0) move_on();
    return turn;
  }

  // When that job has retired.
  void release(KeySlot key) {
    if (--slot_of(key).jobs == 0) refill_spent();
  }

 private:
  void move_on();
  void refill_spent();

  uint64_t epoch_bytes_;
  Epoch next_;  // to ask for
  size_t current_ = 0;
  size_t spent_ = 0;  // slots behind the current one whose jobs have not all retired
  uint32_t index_ = 0;
  uint64_t bytes_ = 0;
};

// Keeps the epochs around the newest authentic one: a few behind it, and the rest ahead.
class InboundEpochs : public EpochRing {
 public:
  InboundEpochs(EpochSecret secret, KeySlot first, size_t slots, EpochRequests& requests);

  // The slot that holds the epoch or soon will, or null.
  EpochSlot* find(Epoch epoch) {
    return recent_->epoch == epoch && recent_->asked != 0 ? recent_ : search(epoch);
  }

  // For the epoch of an authentic packet that find() does not know. It does nothing while every
  // spare slot is busy, so call it until it does.
  void demand(Epoch epoch);

  // For one job, on a slot that is built.
  void take(EpochSlot& slot) {
    ++slot.jobs;
    if (&slot == demanded_) demanded_ = nullptr;
  }

  // Takes the built slots of the newest epoch and the next ones, as if for one job each.
  struct Pinned {
    Epoch epoch;
    KeySlot key;
    bool has_authentic = false;  // for release()
  };
  size_t pin_newest(std::span<Pinned> room);

  void release(KeySlot key, bool authentic) {
    EpochSlot& slot = slot_of(key);
    --slot.jobs;
    if (authentic && (slot.epoch != newest_ || !is_far_enough_ahead())) advance_to(slot.epoch);
  }

 private:
  EpochSlot* search(Epoch epoch);
  EpochSlot* find_spare();
  void advance_to(Epoch authentic);
  bool is_far_enough_ahead() const { return next_number_ > newest_.number + ahead_; }

  uint64_t behind_;
  uint64_t ahead_;
  EpochSlot* recent_;
  EpochSlot* demanded_ = nullptr;  // not spare until its packet has it
  bool following_ = false;
  Epoch newest_{};
  uint64_t next_number_ = 0;  // to ask for
  std::optional<uint64_t> former_run_;
  size_t packets_of_former_run_ = 0;
};

}  // namespace warpseal
