#include "tools/bench/peer.h"

#include <utility>

#include "pipeline/engine/cpu_engine.h"
#include "pipeline/engine/run_to_end.h"
#include "pipeline/ipsec/framing.h"

namespace warpseal::bench {

Peer::Peer(const Workload& workload)
    : workload_(workload),
      engine_(make_cpu_engine(kMaxAtOnce)),
      queue_(engine_->make_queue({1, kMaxAtOnce})) {}

void Peer::write_frames(Burst packets) {
  size_t jobs = 0;
  for (rte_mbuf* packet : packets) {
    const Stamp& stamp = workload_.stamp_of(packet);
    const TunnelConfig& tunnel = workload_.tunnel(stamp.tunnel);
    const esp::Framing framing(*tunnel.suite);
    const auto payload_bytes = static_cast<uint16_t>(workload_.payload_bytes(stamp.size));
    const Bytes outer(frame_of(packet).data() + ethernet::kHeaderBytes,
                      framing.outer_length(payload_bytes));
    const Bytes esp = outer.subspan(Ipv4Header::kBytes);
    const Bytes inner = outer.subspan(framing.front_bytes(), payload_bytes);
    const uint64_t sequence = workload_.sequence_of(stamp);
    const Iv iv = workload_.iv_of(sequence);
    set_ip(packet, outer);
    Workload::write_outer_header(outer, sequence);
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
    load_key(jobs, stamp.tunnel, iv);
    queue_->jobs(0)[jobs] = {inner.data(),           sequence,      iv.low,
                             KeySlot(jobs),          payload_bytes, Operation::kSeal,
                             workload_.next_header()};
    ++jobs;
  }
  if (jobs != 0) run_to_end(*queue_, jobs);
}

void Peer::load_key(size_t slot, uint32_t tunnel, Iv iv) {
  const TunnelConfig& config = workload_.tunnel(tunnel);
  const bool has_epochs = config.suite->has_epochs();
  const Loaded wanted{tunnel, has_epochs ? Epoch::of(iv).number : 0};
  if (std::exchange(loaded_[slot], wanted) == wanted) return;
  if (has_epochs && std::exchange(derived_, wanted) != wanted) {
    epoch_key_ = workload_.make_reference(tunnel).epoch_key(iv);
  }
  const ConstBytes key = has_epochs ? ConstBytes(epoch_key_) : config.inbound[0].key;
  engine_->load_key(KeySlot(slot), {config.suite, key, config.inbound[0].auth_key,
                                    config.inbound[0].spi, config.esn});
}

}  // namespace warpseal::bench
