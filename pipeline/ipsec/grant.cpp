#include "pipeline/ipsec/grant.h"

#include <utility>

namespace warpseal::esp {

size_t OutputGrant::issue(OutboundSa& sa, std::span<const uint16_t> lengths, size_t total) {
  const uint64_t last = sa.sequence.last();
  sequence.resume_after(last, sa.sequence.iv_of(last));
  epochs = sa.epochs != nullptr ? &turns : nullptr;
  key = sa.key;
  first_id = sa.first_id;
  remote_port.store(sa.remote_port.load(std::memory_order_relaxed), std::memory_order_relaxed);
  has_counter_iv = sa.has_counter_iv;
  outer = sa.outer;
  if (sa.epochs == nullptr &&
      sa.bytes.value() + total <= sa.byte_limit.load(std::memory_order_relaxed)) {
    sa.bytes.add(total);
    sa.sequence.take(lengths.size());
    return lengths.size();
  }

  const size_t uncounted = sa.header().encapsulation.is_layer2 ? etherip::kHeaderBytes : 0;
  turns.next = 0;
  size_t count = 0;
  for (const size_t length : lengths) {
    if ((sa.epochs != nullptr && !sa.epochs->is_ready()) || admit_output(sa, length)) break;
    sa.sequence.take();
    if (sa.epochs != nullptr) turns.all[count] = sa.epochs->take(length + uncounted);
    ++count;
  }
  return count;
}

void OutputGrant::release(OutboundSa& sa, size_t count) const {
  if (sa.epochs == nullptr) return;
  for (const auto& turn : std::span(turns.all).first(count)) sa.epochs->release(turn.key);
}

void InputGrant::issue(InboundSa& sa) {
  window = sa.window.top();
  framing = sa.framing;
  key = sa.key;
  spi = sa.spec.spi;
  is_layer2 = sa.is_layer2;
  has_epochs = sa.epochs != nullptr;
  epoch_count = has_epochs ? sa.epochs->pin_newest(epochs) : 0;
}

void InputGrant::release(InboundSa& sa) {
  for (const auto& pinned : std::span(epochs).first(std::exchange(epoch_count, 0))) {
    sa.epochs->release(pinned.key, pinned.has_authentic);
  }
}

bool InputGrant::use_epoch_key(Job& job) const {
  const auto pinned = std::span(epochs).first(epoch_count);
  const auto found = std::ranges::find(pinned, epoch_of(job), &InboundEpochs::Pinned::epoch);
  if (found != pinned.end()) job.key = found->key;
  return found != pinned.end();
}

void InputGrant::note_authentic(KeySlot epoch_key) {
  std::ranges::find(epochs, epoch_key, &InboundEpochs::Pinned::key)->has_authentic = true;
}

}  // namespace warpseal::esp
