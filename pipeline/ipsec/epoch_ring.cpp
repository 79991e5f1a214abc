#include "pipeline/ipsec/epoch_ring.h"

#include <algorithm>

namespace warpseal {
namespace {

// More than a network delays past a peer's restart. After so many, that run is the live one.
constexpr size_t kMaxLatePackets = 1024;

}  // namespace

EpochRing::EpochRing(EpochSecret secret, KeySlot first, size_t slots, EpochRequests& requests)
    : slots_(slots), secret_(std::move(secret)), requests_(&requests) {
  for (uint32_t i = 0; i < slots; ++i) {
    slots_[i].secret = &secret_;
    slots_[i].key = KeySlot{static_cast<uint32_t>(first) + i};
  }
}

void EpochRing::request(EpochSlot& slot, Epoch epoch) {
  slot.epoch = epoch;
  slot.asked = ++asked_;
  slot.building.store(true, std::memory_order_relaxed);
  requests_->post(&slot);
}

OutboundEpochs::OutboundEpochs(EpochSecret secret, KeySlot first, size_t slots,
                               EpochRequests& requests, Epoch start, uint64_t epoch_bytes)
    : EpochRing(std::move(secret), first, slots, requests),
      epoch_bytes_(epoch_bytes),
      next_(start),
      spent_(slots) {
  refill_spent();
}

void OutboundEpochs::move_on() {
  current_ = (current_ + 1) % slots_.size();
  ++spent_;
  index_ = 0;
  bytes_ = 0;
}

// Oldest first, although another lane's jobs may retire out of turn.
void OutboundEpochs::refill_spent() {
  for (; spent_ != 0; --spent_) {
    EpochSlot& slot = slots_[(current_ + slots_.size() - spent_) % slots_.size()];
    if (slot.jobs != 0) return;
    request(slot, next_);
    next_ = next_.next();
  }
}

// One slot stays outside the range, for a packet that is later than the rest.
InboundEpochs::InboundEpochs(EpochSecret secret, KeySlot first, size_t slots,
                             EpochRequests& requests)
    : EpochRing(std::move(secret), first, slots, requests),
      behind_(std::max<size_t>(1, slots / 8)),
      ahead_(slots - behind_ - 2),
      recent_(slots_.data()) {}

EpochSlot* InboundEpochs::search(Epoch epoch) {
  for (EpochSlot& slot : slots_) {
    if (slot.epoch == epoch && slot.asked != 0) return recent_ = &slot;
  }
  return nullptr;
}

// Of the idle slots outside the range, the one asked for longest ago.
EpochSlot* InboundEpochs::find_spare() {
  EpochSlot* spare = nullptr;
  for (EpochSlot& slot : slots_) {
    if (slot.asked == 0) return &slot;
    const bool in_range = slot.epoch.run == newest_.run &&
                          slot.epoch.number + behind_ >= newest_.number &&
                          slot.epoch.number <= newest_.number + ahead_;
    if (in_range || slot.jobs != 0 || &slot == demanded_ || !slot.is_built()) continue;
    if (spare == nullptr || slot.asked < spare->asked) spare = &slot;
  }
  return spare;
}

size_t InboundEpochs::pin_newest(std::span<Pinned> room) {
  size_t count = 0;
  for (EpochSlot& slot : slots_) {
    if (count == room.size() || slot.epoch.run != newest_.run ||
        slot.epoch.number - newest_.number >= room.size() || !slot.is_built()) {
      continue;
    }
    ++slot.jobs;
    room[count++] = {slot.epoch, slot.key};
  }
  return count;
}

void InboundEpochs::demand(Epoch epoch) {
  demanded_ = nullptr;
  if (EpochSlot* spare = find_spare()) request(*(demanded_ = spare), epoch);
}

void InboundEpochs::advance_to(Epoch authentic) {
  if (!following_ || authentic.run != newest_.run) {
    if (authentic.run == former_run_ && ++packets_of_former_run_ <= kMaxLatePackets) return;
    if (following_) former_run_ = newest_.run;
    packets_of_former_run_ = 0;
    following_ = true;
    newest_ = authentic;
    next_number_ = 0;
  }
  newest_.number = std::max(newest_.number, authentic.number);
  for (next_number_ = std::max(next_number_, newest_.number + 1); !is_far_enough_ahead();
       ++next_number_) {
    const Epoch wanted{newest_.run, next_number_};
    if (wanted.number > Epoch::kMaxNumber || find(wanted) != nullptr) continue;
    EpochSlot* spare = find_spare();
    if (spare == nullptr) return;
    request(*spare, wanted);
  }
}

}  // namespace warpseal
