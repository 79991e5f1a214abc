#pragma once

#include "pipeline/lane/context.h"
#include "pipeline/net/icmp.h"

namespace warpseal {

// The gateway as a host: answers ARP and ping, and sends ICMP errors. Each method takes the packet.
class Responder {
 public:
  // How a packet came, and so how the answer goes back. An answer to what came through a tunnel is
  // handed to the plain side's input, so it leaves encrypted or not at all.
  enum class Path : uint8_t { kPlainLink, kCipherLink, kTunnel };
  static constexpr Path link(Side side) {
    return side == Side::kPlain ? Path::kPlainLink : Path::kCipherLink;
  }

  explicit Responder(LaneContext& context) : context_(context) {}

  // The lane that got the packet `from_port` answers it, and copies it to the others to learn from.
  void take_arp(rte_mbuf* packet, Side side, bool from_port);
  // An IP packet to one of our addresses.
  void take_own(rte_mbuf* packet, Path path);
  // Drops an IP packet and tells its sender.
  void refuse(rte_mbuf* packet, Path path, Drop reason, icmp::Error error);
  void refuse_too_big(rte_mbuf* packet, Path path, uint16_t mtu);

 private:
  static constexpr Side arrival_side(Path path) {
    return path == Path::kPlainLink ? Side::kPlain : Side::kCipher;
  }

  void share_with_other_lanes(const rte_mbuf* packet, Side side);
  bool take_error_token();
  void send_back(rte_mbuf* answer, Path path, const Mac& sender);

  LaneContext& context_;
  Instant errors_paid_until_;
};

}  // namespace warpseal
