#pragma once

#include "pipeline/io/port.h"
#include "pipeline/lane/trace_session.h"

namespace warpseal {

// One lane's part in a capture and a trace. Without them, each call is one branch.
class Tracer {
 public:
  // They last until the next call.
  void use(const TraceSessions& sessions, size_t lane);

  bool is_tracing() const { return trace_.session != nullptr; }

  void received(PortId port, Burst packets) {
    if (is_on_) [[unlikely]]
      note_arrivals(port, packets);
  }
  // As Port::transmit().
  size_t transmit(Port& device, PortId port, size_t lane, Burst packets) {
    if (is_on_) [[unlikely]]
      return transmit_traced(device, port, lane, packets);
    return device.transmit(lane, packets);
  }
  // For every end of a packet but the one at a port.
  void ended(rte_mbuf* packet, TraceRecord::Event event, Drop reason = {}) {
    if (is_tracing()) [[unlikely]]
      note_end(packet, event, reason);
  }
  // Only while is_tracing().
  void note_name(rte_mbuf* packet, TraceRecord::Event event, std::string_view name);

 private:
  struct Outlet {
    // Says whether there was room.
    bool stage(TraceRecord record, ConstBytes bytes) const;
    void show(const TraceRecord& record, ConstBytes bytes) const;

    TraceSession* session = nullptr;
    TraceRing* seen = nullptr;
  };

  void note_arrivals(PortId port, Burst packets);
  size_t transmit_traced(Port& device, PortId port, size_t lane, Burst packets);
  void note_end(rte_mbuf* packet, TraceRecord::Event event, Drop reason);
  ConstBytes as_on_wire(const rte_mbuf* packet);

  bool is_on_ = false;
  Outlet capture_;
  Outlet trace_;
  std::vector<uint8_t> assembled_ = std::vector<uint8_t>(PacketPool::kLargeFrameRoom);
};

}  // namespace warpseal
