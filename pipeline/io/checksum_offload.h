#pragma once

#include "common/bytes.h"

namespace warpseal {

// A Linux sender with checksum offload leaves the sum of the pseudo-header in the checksum field of
// TCP or UDP, for its NIC to finish. A veth or a bridge has no NIC, and DPDK's drivers lose Linux's
// mark on such a frame. This finishes a checksum that has exactly that value, and no other. One
// that has it and is also right stays right.
void finish_offloaded_checksum(Bytes frame);

}  // namespace warpseal
