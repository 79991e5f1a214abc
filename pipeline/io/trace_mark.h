// The number under which a trace follows a packet, or 0. It stays with the mbuf and its copies, and
// nothing touches it while no trace runs.
#pragma once

#include <rte_mbuf_dyn.h>

#include "common/dpdk.h"
#include "pipeline/io/packet.h"

namespace warpseal {

class TraceMark {
 public:
  // Before the first packet.
  static void reserve() {
    static const rte_mbuf_dynfield kField{"warpseal_trace", sizeof(uint32_t), alignof(uint32_t), 0};
    offset_ = rte_mbuf_dynfield_register(&kField);
    check_dpdk(offset_ < 0 ? -rte_errno : 0, "cannot reserve a field in the packet buffers");
  }
  static uint32_t& of(rte_mbuf* packet) { return *RTE_MBUF_DYNFIELD(packet, offset_, uint32_t*); }

 private:
  static inline int offset_ = 0;
};

}  // namespace warpseal
