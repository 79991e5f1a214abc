#include "pipeline/stack/tx_queue.h"

namespace warpseal {

void TxQueue::send_own(rte_mbuf* frame, const Interface& interface) {
  if (!is_link_up()) return rte_pktmbuf_free(frame);
  const Bytes bytes = frame_of(frame);
  Adjacency(interface, ethernet::destination(bytes))
      .write(frame, bytes.subspan(ethernet::kHeaderBytes), ethernet::type(bytes));
  stats_.count_generated(interface.port, 1);
  const size_t before = backlog();
  send(frame);
  expedite(before, limits::kBurst);  // few, since anyone can ask for an ARP reply
}

void TxQueue::expedite(size_t backlog_before, size_t most) {
  const size_t count = backlog() - backlog_before;
  if (!is_behind_ || expedited_ + count > most) return;
  std::rotate(head_ + expedited_, tail_ - count, tail_);
  expedited_ += count;
}

bool TxQueue::compact() {
  if (head_ == backlog_.data()) return false;
  tail_ = std::copy(head_, tail_, backlog_.data());
  head_ = backlog_.data();
  return true;
}

void TxQueue::note_progress(size_t sent, Instant now) {
  is_behind_ = !empty();
  expedited_ -= std::min(expedited_, sent);
  while (size() > limits::kTxBacklog) stats_.drop(*--tail_, direction_, Drop::kTransmitFull);
  if (sent != 0) {
    refused_since_ = Instant::max();
    if (empty()) compact();  // so that little of the backlog passes through the cache
    return;
  }
  // Old frames are of no use when the port recovers.
  refused_since_ = std::min(refused_since_, now);
  if (now - refused_since_ >= limits::kTransmitStall) drop_all(Drop::kTransmitFull);
}

void TxQueue::drop_all(Drop reason) {
  while (!empty()) stats_.drop(*head_++, direction_, reason);
  is_behind_ = false;
  expedited_ = 0;
}

}  // namespace warpseal
