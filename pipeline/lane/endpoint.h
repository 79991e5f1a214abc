#pragma once

#include "pipeline/lane/path_keeper.h"
#include "pipeline/lane/reassembler.h"
#include "pipeline/lane/router.h"

namespace warpseal {

// The tunnels' end on the cipher side: picks ESP from the IP packets that arrive there, and deals
// with all the rest (RFC 4301 section 5.2, steps 1 to 3).
class Endpoint {
 public:
  Endpoint(LaneContext& context, Responder& responder, Router& router)
      : context_(context),
        responder_(responder),
        router_(router),
        reassembler_(context.fabric.pool, context.stats),
        paths_(context) {}

  // Returns the packet, or the one that it completed, if that holds ESP.
  rte_mbuf* take(rte_mbuf* packet);

  void tick() {
    reassembler_.expire(context_.now);
    paths_.tick();
  }
  void drop_fragments() { reassembler_.expire(context_.now + 2 * limits::kReassemblyTime); }

 private:
  rte_mbuf* take_fragment(rte_mbuf* fragment);
  rte_mbuf* take_udp(rte_mbuf* packet, ConstBytes datagram);

  LaneContext& context_;
  Responder& responder_;
  Router& router_;
  Reassembler reassembler_;
  PathKeeper paths_;
};

}  // namespace warpseal
