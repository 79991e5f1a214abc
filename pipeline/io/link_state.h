#pragma once

#include <cstdint>
#include <string>

namespace warpseal {

// What lies behind a port, at one moment.
struct LinkState {
  // From best to worst.
  enum Status : uint8_t { kUp, kNoCarrier, kDisabled, kRemoved };

  Status status = kUp;
  std::string interface {};   // the Linux interface that has that status, if the port has one
  uint16_t mtu = UINT16_MAX;  // the most that it can transmit, where the port's setting has no say
  std::string mtu_cause{};    // as in "eth0 has MTU 1400"
};

}  // namespace warpseal
