#include "pipeline/lane/tracer.h"

#include <utility>

#include "pipeline/io/vlan.h"

namespace warpseal {

bool Tracer::Outlet::stage(TraceRecord record, ConstBytes bytes) const {
  record.length = static_cast<uint32_t>(bytes.size());
  record.time = std::chrono::system_clock::now();
  return seen->stage(record, bytes.first(std::min(bytes.size(), session->choice.kept_bytes)));
}

void Tracer::Outlet::show(const TraceRecord& record, ConstBytes bytes) const {
  stage(record, bytes) ? seen->commit(seen->staged()) : seen->missed.add();
}

void Tracer::use(const TraceSessions& sessions, size_t lane) {
  const auto outlet = [lane](TraceSession* session) {
    return Outlet{session, session != nullptr ? &session->seen[lane] : nullptr};
  };
  capture_ = outlet(sessions.capture.get());
  trace_ = outlet(sessions.trace.get());
  is_on_ = sessions.capture || sessions.trace;
}

void Tracer::note_arrivals(PortId port, Burst packets) {
  for (rte_mbuf* packet : packets) {
    const ConstBytes frame = as_on_wire(packet);
    if (capture_.session != nullptr && capture_.session->choice.covers(port, frame)) {
      capture_.show({TraceRecord::kReceived, port}, frame);
    }
    if (!is_tracing()) continue;
    const uint32_t number = TraceMark::of(packet) =
        trace_.session->choice.covers(port, frame) ? trace_.session->take_number() : 0;
    if (number != 0) trace_.show({TraceRecord::kReceived, port, {}, number}, frame);
  }
}

size_t Tracer::transmit_traced(Port& device, PortId port, size_t lane, Burst packets) {
  if (device.has_lacp() && packets.size() > 1) {  // so that the first ones are those that it takes
    size_t taken = 0;
    while (taken < packets.size() &&
           transmit_traced(device, port, lane, packets.subspan(taken, 1)) != 0) {
      ++taken;
    }
    return taken;
  }
  struct Progress {
    size_t captured = 0;
    size_t traced = 0;
    size_t missed = 0;
  };
  std::array<Progress, limits::kMaxRxBurst + 1> before;
  size_t missed = 0;
  const auto progress = [&] {
    const auto staged = [](const Outlet& one) { return one.seen ? one.seen->staged() : 0; };
    return Progress{staged(capture_), staged(trace_), missed};
  };
  for (size_t i = 0; i < packets.size(); ++i) {
    before[i] = progress();
    const ConstBytes frame = frame_of(packets[i]);
    if (capture_.session != nullptr && capture_.session->choice.covers(port, frame)) {
      missed += capture_.stage({TraceRecord::kSent, port}, frame) ? 0 : 1;
    }
    if (const uint32_t number = is_tracing() ? TraceMark::of(packets[i]) : 0) {
      trace_.stage({TraceRecord::kSent, port, {}, number}, frame);
    }
  }
  before[packets.size()] = progress();

  const size_t taken = device.transmit(lane, packets);
  if (is_tracing()) trace_.seen->commit(before[taken].traced);
  if (capture_.session != nullptr) {
    capture_.seen->commit(before[taken].captured);
    capture_.seen->missed.add(before[taken].missed);
  }
  return taken;
}

void Tracer::note_end(rte_mbuf* packet, TraceRecord::Event event, Drop reason) {
  if (const uint32_t number = std::exchange(TraceMark::of(packet), 0)) {
    trace_.show({event, {}, reason, number}, frame_of(packet));
  }
}

void Tracer::note_name(rte_mbuf* packet, TraceRecord::Event event, std::string_view name) {
  if (const uint32_t number = TraceMark::of(packet)) {
    trace_.show({event, {}, {}, number},
                {reinterpret_cast<const uint8_t*>(name.data()), name.size()});
  }
}

// In one piece, and with the tags that a driver took off.
ConstBytes Tracer::as_on_wire(const rte_mbuf* packet) {
  constexpr size_t kMacs = 2 * sizeof(Mac);
  const bool lost_tags = (packet->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0;
  if ((packet->nb_segs == 1 && !lost_tags) || packet->data_len < kMacs) return frame_of(packet);

  uint8_t* end = std::copy_n(frame_of(packet).data(), kMacs, assembled_.data());
  const auto add_tag = [&](uint16_t type, uint16_t tag) {
    store_be32(std::exchange(end, end + ethernet::kTagBytes), uint32_t{type} << 16 | tag);
  };
  if (lost_tags && (packet->ol_flags & RTE_MBUF_F_RX_QINQ_STRIPPED) != 0) {
    add_tag(ethernet::kTypeQinq, packet->vlan_tci_outer);
  }
  if (lost_tags) add_tag(ethernet::kTypeVlan, packet->vlan_tci);
  for (const rte_mbuf* part = packet; part != nullptr; part = part->next) {
    const ConstBytes bytes = frame_of(part).subspan(part == packet ? kMacs : 0);
    const size_t room = assembled_.data() + assembled_.size() - end;
    end = std::copy_n(bytes.data(), std::min(bytes.size(), room), end);
  }
  return {assembled_.data(), end};
}

}  // namespace warpseal
