#include "tools/bench/peer.h"

#include <utility>

#include "pipeline/engine/cpu_engine.h"
#include "pipeline/engine/run_to_end.h"

namespace warpseal::bench {

Peer::Peer(const Workload& workload, const Peer* sibling) : workload_(workload) {
  if (workload.options().suite->has_epochs()) {
    engine_ = make_cpu_engine(kMaxAtOnce);
  } else if (sibling != nullptr) {
    engine_ = sibling->engine_;
  } else {
    engine_ = make_cpu_engine(workload.tunnels());
    for (uint32_t i = 0; i < workload.tunnels(); ++i) {
      load_key(i, i, workload.tunnel(i).inbound[0].key);
    }
  }
  queue_ = engine_->make_queue({1, kMaxAtOnce});
}

void Peer::write_frames(Burst packets) {
  const size_t link_bytes = cipher_link_of(workload_.options()).size();
  const size_t before_esp = outer_header_bytes(workload_.options());
  size_t jobs = 0;
  for (rte_mbuf* packet : packets) {
    const Stamp& stamp = workload_.stamp_of(packet);
    const TunnelConfig& tunnel = workload_.tunnel(stamp.tunnel);
    const esp::Framing framing(*tunnel.suite, before_esp);
    const auto payload_bytes = static_cast<uint16_t>(workload_.payload_bytes(stamp.size));
    const Bytes outer(frame_of(packet).data() + link_bytes, framing.outer_length(payload_bytes));
    const Bytes esp = outer.subspan(before_esp);
    const Bytes inner = outer.subspan(framing.front_bytes(), payload_bytes);
    const uint64_t sequence = workload_.sequence_of(stamp.stream, stamp.number);
    const Iv iv = workload_.iv_of(sequence);
    set_frame(packet, {frame_of(packet).data(), link_bytes + outer.size()});
    workload_.write_payload(inner, stamp);
    if (stamp.is_checked()) {
      ReferenceEsp reference = workload_.make_reference(stamp.tunnel);
      reference.append_trailer(inner.data(), inner.size(), workload_.next_header());
      reference.seal_in_place(esp, sequence, iv);
      continue;
    }
    store_be64(esp.data(), uint64_t{tunnel.inbound[0].spi} << 32 | static_cast<uint32_t>(sequence));
    store_be64(&esp[kEspHeaderBytes], iv.high);
    store_be64(inner.data() - 8, iv.low);
    const KeySlot key = key_for(jobs, stamp.tunnel, iv);
    queue_->jobs(0)[jobs] = {
        inner.data(),           sequence, iv.low, key, payload_bytes, Operation::kSeal,
        workload_.next_header()};
    ++jobs;
  }
  if (jobs != 0) run_to_end(*queue_, jobs);
  // Last, since a UDP checksum covers the ciphertext.
  for (rte_mbuf* packet : packets) {
    workload_.write_outer_headers(frame_of(packet).subspan(link_bytes), workload_.stamp_of(packet));
  }
}

KeySlot Peer::key_for(size_t job, uint32_t tunnel, Iv iv) {
  if (!workload_.options().suite->has_epochs()) return KeySlot(tunnel);
  const Loaded wanted{tunnel, Epoch::of(iv).number};
  if (std::exchange(loaded_[job], wanted) != wanted) {
    if (std::exchange(derived_, wanted) != wanted) {
      epoch_key_ = workload_.make_reference(tunnel).epoch_key(iv);
    }
    load_key(job, tunnel, epoch_key_);
  }
  return KeySlot(job);
}

void Peer::load_key(size_t slot, uint32_t tunnel, ConstBytes key) {
  const TunnelConfig& config = workload_.tunnel(tunnel);
  engine_->load_key(KeySlot(slot), {config.suite, key, config.inbound[0].auth_key,
                                    config.inbound[0].spi, config.esn});
}

}  // namespace warpseal::bench
