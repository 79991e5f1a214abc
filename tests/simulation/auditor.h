#pragma once

#include <map>
#include <set>

#include "config/config.h"
#include "tests/support/frames.h"
#include "tools/testbed/reference_esp.h"

namespace warpseal::test {

// Knows what was sent into a gateway and judges all that comes out, by code that is not the
// gateway's. What breaks an invariant fails the test.
class Auditor {
 public:
  static constexpr uint64_t kAnyOrder = UINT64_MAX;

  // An inner packet that may come out once. Those with the same `order` have to keep it.
  Data issue(PortId from, const Ip& hosts, size_t size, uint64_t order, VrfId vrf = VrfId::kMain);
  // One that may never.
  static Data contraband(const Ip& hosts);
  void learn(uint32_t spi, ReferenceEsp outbound, const std::string& destination,
             VrfId vrf = VrfId::kMain);
  // Outbound packets that are issued while their route is withdrawn must not pass before it
  // returns.
  void note_route(const std::string& destination, VrfId vrf, bool is_there);

  void judge_cipher_side(const Data& outer);
  void judge_plain_side(const Data& inner, VrfId vrf) { judge(inner, kCipherPort, vrf); }
  size_t passed() const { return passed_; }

 private:
  struct Issued {
    Data expected;
    PortId from;
    uint64_t order;
    VrfId vrf;
    bool has_come_out = false;
  };
  struct Sender {
    ReferenceEsp peer;
    Data destination;
    VrfId vrf;
    uint32_t last_sequence = 0;
    std::set<Data> ivs = {};
  };

  void judge(const Data& inner, PortId from, VrfId vrf);

  std::vector<Issued> issued_;
  std::map<uint32_t, Sender> senders_;
  std::map<std::pair<PortId, uint64_t>, size_t> latest_;
  std::map<std::pair<Data, VrfId>, size_t> withdrawn_;  // from that packet on
  size_t passed_ = 0;
};

}  // namespace warpseal::test
