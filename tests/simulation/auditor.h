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
  Data issue(PortId from, const Ip& hosts, size_t size, uint64_t order);
  // One that may never.
  static Data contraband(const Ip& hosts);
  void learn(uint32_t spi, ReferenceEsp outbound, const std::string& destination);

  void judge_cipher_side(const Data& outer);
  void judge_plain_side(const Data& inner) { judge(inner, kCipherPort); }
  size_t passed() const { return passed_; }

 private:
  struct Issued {
    Data expected;
    PortId from;
    uint64_t order;
    bool has_come_out = false;
  };
  struct Sender {
    ReferenceEsp peer;
    Data destination;
    uint32_t last_sequence = 0;
    std::set<Data> ivs = {};
  };

  void judge(const Data& inner, PortId from);

  std::vector<Issued> issued_;
  std::map<uint32_t, Sender> senders_;
  std::map<std::pair<PortId, uint64_t>, size_t> latest_;
  size_t passed_ = 0;
};

}  // namespace warpseal::test
