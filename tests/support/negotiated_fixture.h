#pragma once

#include "tests/support/gateway_fixture.h"

namespace warpseal::test {

// The test is the key manager, and the first tunnel is negotiated.
class NegotiatedTest : public GatewayTest {
 protected:
  // Its keys follow from its SPI, so the peer's end of it can be made at any time.
  struct Child {
    uint32_t spi;
    size_t tunnel = 0;
    std::string suite = "aes128gcm16";
    uint32_t group = SaSpec::kWholeTunnel;
    OuterEnds ends{*parse_address("192.0.2.1"), *parse_address("192.0.2.2")};
    Lifetime lifetime = {};
    Owner owner = Owner::kNone;
    std::optional<uint16_t> resource = {};

    SaRequest request(Direction direction) const;
    SaId id(Direction direction) const {
      return {direction, Spi{spi}, direction == Direction::kOutbound ? ends.remote : Address()};
    }
    ReferenceEsp peer(Direction direction) const;
  };

  NegotiatedTest() { negotiate(config.tunnels[0]); }

  static TunnelConfig& negotiate(TunnelConfig& tunnel);
  template <class Use>
  auto manage(const Use& use) {
    return gateway->supervisor().negotiate(use);
  }
  void add(const Child& child, Direction direction);
  void add(const Child& child);
  void remove(const Child& child, Direction direction, Duration linger = {});
  void add_policy(uint32_t group, const Selector& local, const Selector& remote);
  static Selector subnet(std::string_view text) { return Selector::of(*parse_prefix(text)); }

  Data sealed(const Child& child, const Data& inner, uint64_t sequence) const;
  // Empty if it is not that child's.
  static Data opened(const Child& child, const Data& outer);
  // The SPI under which it leaves, or 0.
  uint32_t spi_for(const Data& inner);

  // Those of that kind since the last call for any kind.
  template <class Kind>
  std::vector<Kind> events() {
    settle();
    std::vector<Kind> found;
    for (const Event& event : gateway->tick(now)) {
      if (const auto* one = std::get_if<Kind>(&event)) found.push_back(*one);
    }
    return found;
  }
};

}  // namespace warpseal::test
