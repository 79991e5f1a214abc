#pragma once

#include <rte_ip_frag.h>

#include "pipeline/lane/context.h"

namespace warpseal {

// Joins the fragments of outer packets before ESP sees them (RFC 4303 section 3.4.1), in bounded
// memory and time. In the ledger a packet lives on as one of its fragments; the others count as
// delivered locally.
class Reassembler {
 public:
  explicit Reassembler(LaneContext& context);

  // Takes a fragment. Returns the whole packet, in one buffer, if that completed it.
  rte_mbuf* add(rte_mbuf* fragment);
  void expire(Instant now);

 private:
  void drop_abandoned();
  rte_mbuf* flatten(rte_mbuf* chain);

  LaneContext& context_;
  DpdkPointer<rte_ip_frag_tbl, rte_ip_frag_table_destroy> table_;
  rte_ip_frag_death_row abandoned_{};
  size_t held_ = 0;
};

}  // namespace warpseal
