#pragma once

#include "pipeline/ipsec/spd.h"
#include "pipeline/lane/trace_session.h"
#include "pipeline/stack/topology.h"

namespace warpseal {

// What a reload changes. It is replaced as a whole, and a lane turns to the new one between steps.
struct Snapshot {
  std::shared_ptr<const Topology> topology;
  std::shared_ptr<const TunnelTable> tunnels;
  std::shared_ptr<const Spd> spd;
  TraceSessions sessions = {};
};

}  // namespace warpseal
