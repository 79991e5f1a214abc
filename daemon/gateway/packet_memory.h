// How much memory a gateway's packets take, and what gives way when there are not enough hugepages.
#pragma once

#include <functional>

#include "config/config.h"
#include "pipeline/io/port.h"

namespace warpseal {

// The packet pool, apart from the buffers in the ports' rings and the handoff rings.
struct PoolShape {
  size_t bytes_with(size_t in_rings) const {
    return PacketPool::bytes_for(buffers + in_rings, room, large_buffers);
  }

  size_t buffers;
  FrameRoom room;
  size_t large_buffers;
};

// The NIC on whose NUMA node the packets lie: the first of the cipher side, or else any. Or null.
const PortConfig* home_port_of(const Config& config);

size_t max_descriptors(std::span<Port* const> ports);

// The buffers that let one SA use several lanes. It warns and returns 0 if they would not fit even
// beside the smallest rings, so that a gateway which ran without them still starts.
size_t fit_sharing(std::span<Port* const> ports, const PoolShape& pool, size_t lanes,
                   const std::function<bool(size_t bytes)>& has_room);

// Halves the receive rings that took their default size, but not below limits::kDescriptors, until
// `has_room` for the pool and for the rest of the gateway. It warns of each port that it changes.
// Call it before the ports start. Returns the buffers that these and the handoff rings hold.
size_t fit_rings(std::span<Port* const> ports, const PoolShape& pool, size_t lanes,
                 const std::function<bool(size_t bytes)>& has_room);

// The hugepages with which no ring is halved. `descriptors` gives the size of a port's rings.
size_t hugepage_bytes_for(const Config& config,
                          const std::function<size_t(const PortConfig&)>& descriptors);

}  // namespace warpseal
