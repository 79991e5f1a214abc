#include "pipeline/stack/tx_queue.h"

namespace warpseal {

void TxQueue::send_own(rte_mbuf* frame, const Interface& interface) {
  const Bytes bytes = frame_of(frame);
  Adjacency(interface, ethernet::destination(bytes))
      .write(frame, bytes.subspan(ethernet::kHeaderBytes), ethernet::type(bytes));
  stats_.count_generated(interface.port, 1);
  send(frame);
}

bool TxQueue::compact() {
  if (head_ == backlog_.data()) return false;
  tail_ = std::copy(head_, tail_, backlog_.data());
  head_ = backlog_.data();
  return true;
}

void TxQueue::note_progress(size_t sent, Instant now) {
  is_behind_ = !empty();
  if (sent != 0) {
    refused_since_ = Instant::max();
    if (empty()) compact();  // so that little of the backlog passes through the cache
    return;
  }
  // A dead link must not pause the ports that feed it for ever.
  refused_since_ = std::min(refused_since_, now);
  if (now - refused_since_ >= limits::kTransmitStall) drop_all(Drop::kTransmitFull);
}

void TxQueue::drop_all(Drop reason) {
  while (!empty()) stats_.drop(*head_++, direction_, reason);
  is_behind_ = false;
}

}  // namespace warpseal
