#pragma once

#include <vector>

#include "common/bytes.h"

namespace warpseal {

// One of net_af_packet's sockets, for what the driver leaves undone. The driver owns the socket
// and its rings.
class PacketSocket {
 public:
  // Those of this process on that interface. The driver's arguments give their rings' shape.
  static std::vector<PacketSocket> find_all(unsigned interface, std::string_view device);

  size_t max_frame_bytes() const;
  // Linux unbinds it for good if the interface goes, even if the interface comes back.
  bool is_bound() const;
  // The frames that found the receive ring full since the last call.
  uint64_t take_missed() const;

  // Linux leaves a frame that it cannot send at the head of the transmit ring, and tries again
  // with each later frame, for ever. A lane may transmit during these calls. They return how many
  // frames they discarded.
  size_t discard_waiting();
  // Discards the waiting frames if none has left since the last call.
  size_t discard_stalled();

 private:
  PacketSocket(int descriptor, uint8_t* transmit_ring, size_t slot_bytes, size_t slots)
      : descriptor_(descriptor), ring_(transmit_ring), slot_bytes_(slot_bytes), waiting_(slots) {}

  // Of the frame that waits in that slot, or 0 if none does.
  size_t hash_of(size_t slot) const;

  int descriptor_;
  uint8_t* ring_;
  size_t slot_bytes_;
  std::vector<size_t> waiting_;  // by slot: hash_of() at the last call
};

}  // namespace warpseal
