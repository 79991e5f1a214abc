// Packets and frames for tests, built without the gateway's own protocol code.
#pragma once

#include <string_view>

#include "common/address.h"
#include "tests/support/data.h"

namespace warpseal::test {

inline constexpr size_t kEthernetBytes = 14;

Data address(std::string_view dotted);
Data be16(size_t value);
uint16_t internet_checksum(ConstBytes data);

struct Ip {
  std::string source;
  std::string destination;
  uint8_t protocol = 17;
  uint8_t ttl = 64;
  uint8_t tos = 0;
  uint16_t id = 0;
  uint16_t fragment = 0;  // flags and offset
  Data options = {};

  Data around(const Data& payload) const;
  // A packet of `size` bytes in all, different for each `number`.
  Data sized(size_t size, uint64_t number = 0) const;
};

// The packet as a router passes it on.
Data forwarded(Data packet);
Data echo(uint8_t type, const Data& payload);
Data frame(const Mac& to, const Mac& from, uint16_t type, const Data& payload);
Data arp(uint16_t operation, const Mac& sender_mac, std::string_view sender, const Mac& target_mac,
         std::string_view target);

}  // namespace warpseal::test
