// ARP for IPv4 over Ethernet (RFC 826), as whole frames.
#pragma once

#include <algorithm>
#include <optional>

#include "pipeline/net/ethernet.h"

namespace warpseal {

struct Arp {
  static constexpr size_t kFrameBytes = 60;  // padded to Ethernet's minimum
  static constexpr uint16_t kRequest = 1;
  static constexpr uint16_t kReply = 2;

  uint16_t operation = 0;
  Mac sender_mac{};
  Ipv4 sender;
  Mac target_mac{};
  Ipv4 target;

  static std::optional<Arp> parse(ConstBytes frame) {
    const ConstBytes body = frame.subspan(ethernet::kHeaderBytes);
    if (body.size() < 28 || !std::equal(kKinds.begin(), kKinds.end(), body.begin())) {
      return std::nullopt;
    }
    return Arp{load_be16(&body[6]),
               load_native<Mac>(&body[8]),
               {load_be32(&body[14])},
               load_native<Mac>(&body[18]),
               {load_be32(&body[24])}};
  }

  void write(Bytes frame, const Mac& to) const {
    std::fill(frame.begin(), frame.end(), 0);
    ethernet::write_header(frame, to, sender_mac, ethernet::kTypeArp);
    const Bytes body = frame.subspan(ethernet::kHeaderBytes);
    store_native(body.data(), kKinds);
    store_be16(&body[6], operation);
    store_native(&body[8], sender_mac);
    store_be32(&body[14], sender.bits);
    store_native(&body[18], target_mac);
    store_be32(&body[24], target.bits);
  }

 private:
  // Hardware type, protocol type, and the lengths of their addresses.
  static constexpr std::array<uint8_t, 6> kKinds{0, 1, 8, 0, 6, 4};
};

}  // namespace warpseal
