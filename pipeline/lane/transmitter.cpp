#include "pipeline/lane/transmitter.h"

#include <algorithm>
#include <bit>

#include "pipeline/io/vlan.h"

namespace warpseal {

Transmitter::Transmitter(Port& port, Side side, size_t lane, size_t capacity, Stats& stats)
    : port_(port), side_(side), lane_(lane), stats_(stats), backlog_(std::bit_ceil(capacity)) {}

void Transmitter::send_own(rte_mbuf* frame, const Link& link) {
  stats_.sides[side_].generated.add();
  push_tags(frame, link);
  send(frame);
}

Burst Transmitter::oldest_run() {
  const size_t first = head_ & last_place_;
  return {&backlog_[first],
          std::min({tail_ - head_, backlog_.size() - first, limits::kMaxRxBurst})};
}

bool Transmitter::offer_backlog(Instant now) {
  const size_t before = head_;
  for (bool took_all = true; took_all && !empty();) {
    const Burst run = oldest_run();
    const size_t taken = stats_.tracer.transmit(port_, side_, lane_, run);
    head_ += taken;
    took_all = taken == run.size();
  }
  if (head_ != before) {
    stats_.sides[side_].sent.add(head_ - before);
    refused_since_.reset();
    if (empty()) head_ = tail_ = 0;  // so that little of the ring passes through the cache
    return true;
  }
  // A dead link must not pause the other port for ever.
  if (!refused_since_) refused_since_ = now;
  if (now - *refused_since_ >= limits::kTransmitStall) drop_all(Drop::kTransmitFull);
  return false;
}

void Transmitter::drop_all(Drop reason) {
  while (!empty()) {
    const Burst run = oldest_run();
    stats_.drop(run, from(), reason);
    head_ += run.size();
  }
}

}  // namespace warpseal
