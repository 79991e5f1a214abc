#include "pipeline/control/keyring.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "common/refusal.h"
#include "pipeline/ipsec/random.h"

namespace warpseal {

KeyedSa::KeyedSa(Keyring& keyring, const SaOrder& order)
    : keyring_(keyring),
      key_(keyring.take_slots(1 + order.spec.epoch_slots)),
      header_(std::make_unique<TunnelHeader>(order.header)) {
  if (order.direction == Direction::kOutbound) {
    outbound_ = std::make_unique<OutboundSa>(order.spec, *header_, key_);
  } else {
    inbound_ = std::make_unique<InboundSa>(order.spec, *header_, key_);
  }
}

KeyedSa::~KeyedSa() {
  try {
    keyring_.wipe_slots(key_, 1 + sa().spec.epoch_slots);
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
  }
}

std::unique_ptr<const TunnelHeader> KeyedSa::replace_header(const TunnelHeader& header) {
  auto old = std::exchange(header_, std::make_unique<TunnelHeader>(header));
  const uint16_t port = header.encapsulation.remote_port;
  if (outbound_ && (port != old->encapsulation.remote_port || header.remote != old->remote)) {
    outbound_->remote_port = port;
  }
  sa().current_header.store(header_.get(), std::memory_order_release);
  return old;
}

Keyring::Keyring(Engine& engine, size_t key_slots, size_t lanes, size_t key_workers)
    : engine_(engine),
      slots_(key_slots),
      free_slots_(key_slots),
      free_runs_{{0, key_slots}},
      workers_(engine, key_workers) {
  for (size_t i = 0; i < lanes; ++i) epoch_requests_.emplace_back(key_slots);
}

std::vector<std::unique_ptr<KeyedSa>> Keyring::make(std::span<const SaOrder> orders) {
  std::vector<std::unique_ptr<KeyedSa>> made;
  std::vector<KeyLoad> loads;
  size_t epochs = 0;
  for (const SaOrder& order : orders) epochs += order.spec.epoch_slots;
  // A lane's own mailbox has only that lane for a sender.
  EpochRequests first_epochs(epochs);

  for (const SaOrder& order : orders) {
    KeyedSa& keyed = *made.emplace_back(std::make_unique<KeyedSa>(*this, order));
    const ConstBytes key = order.secrets.key;
    const ConstBytes auth_key = order.secrets.auth_key;
    const SaSpec& spec = order.spec;
    const auto spi = static_cast<uint32_t>(spec.spi);
    const bool has_epochs = spec.suite->has_epochs();
    loads.push_back(
        {keyed.key_, {spec.suite, has_epochs ? ConstBytes() : key, auth_key, spi, spec.esn}});
    if (!has_epochs) continue;

    const auto add_ring = [&]<class Ring>(Ring*& place, auto... more) {
      EpochSecret secret{
          spec.suite, {key.begin(), key.end()}, {auth_key.begin(), auth_key.end()}, spi, spec.esn};
      auto ring =
          std::make_unique<Ring>(std::move(secret), KeySlot{static_cast<uint32_t>(keyed.key_) + 1},
                                 spec.epoch_slots, first_epochs, more...);
      ring->ask_through(epoch_requests_[spec.lane]);
      place = ring.get();
      keyed.epochs_ = std::move(ring);
    };
    if (order.direction == Direction::kOutbound) {
      add_ring(keyed.outbound().epochs, Epoch{random_number(), 0}, spec.epoch_bytes);
    } else {
      add_ring(keyed.inbound().epochs);
    }
  }
  workers_.build(loads, first_epochs);
  if (epochs != 0) workers_.serve(epoch_requests_);
  return made;
}

KeySlot Keyring::take_slots(uint32_t count) {
  const auto run =
      std::ranges::find_if(free_runs_, [&](auto free) { return free.second >= count; });
  if (run == free_runs_.end()) {
    throw Refusal(
        Refusal::kLimit,
        fmt::format("the {} key slots are not enough; raise key_slots and restart", slots_));
  }
  const auto [first, length] = *run;
  free_runs_.erase(run);
  if (length > count) free_runs_.emplace(first + count, length - count);
  free_slots_ -= count;
  return KeySlot{first};
}

void Keyring::wipe_slots(KeySlot first, uint32_t count) {
  const auto start = static_cast<uint32_t>(first);
  for (uint32_t i = 0; i < count; ++i) engine_.wipe_key(KeySlot{start + i});
  free_slots_ += count;
  const auto join_with_next = [this](auto run) {
    const auto next = std::next(run);
    if (next == free_runs_.end() || run->first + run->second != next->first) return;
    run->second += next->second;
    free_runs_.erase(next);
  };
  const auto run = free_runs_.emplace(start, count).first;
  join_with_next(run);
  if (run != free_runs_.begin()) join_with_next(std::prev(run));
}

}  // namespace warpseal
