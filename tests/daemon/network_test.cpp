#include "daemon/gateway/network.h"

#include <gmock/gmock.h>

#include "common/refusal.h"

namespace warpseal::test {
namespace {

TEST(AddedToAPort, AddressesAndRoutesHaveTheirLimits) {
  PortConfig port;
  port.links.resize(1);
  port.links[0].addresses = {*parse_prefix("10.1.0.1/16")};
  Network network(port);
  const auto add_address = [&](uint32_t n) { network.add_address({Ipv4{0x0a010100 + n}, 16}, {}); };
  const auto add_route = [&](uint32_t n) {
    network.add_route({Ipv4{0x0a020000 + n}, 32}, *parse_address("10.1.0.2"), {});
  };
  for (uint32_t n = 1; n < 256; ++n) add_address(n);
  EXPECT_THAT([&] { add_address(256); },
              testing::ThrowsMessage<Refusal>(testing::HasSubstr("256")));
  for (uint32_t n = 0; n < 8192; ++n) add_route(n);
  EXPECT_THAT([&] { add_route(8192); },
              testing::ThrowsMessage<Refusal>(testing::HasSubstr("8192")));
}

TEST(AddedToAPort, ASubnetOnBothSidesNeedsAVlan) {
  PortConfig port;
  port.role = Role::kCipher;
  port.links.resize(2);
  port.links[0].role = Role::kPlain;
  for (const uint16_t i : {0, 1}) {
    port.links[i].vlan = {0, static_cast<uint16_t>(10 + i)};
    port.links[i].addresses = {{Ipv4{0x0a010001U + i}, 24}};
  }
  Network network(port);
  const Prefix address{Ipv4{0x0a010009}, 24};
  const Prefix to{Ipv4{0x0a020000}, 16};
  const Address router = Ipv4{0x0a0100fe};
  const auto asks = testing::ThrowsMessage<Refusal>(testing::HasSubstr("give its VLAN"));
  EXPECT_THAT([&] { network.add_address(address, {}); }, asks);
  EXPECT_THAT([&] { network.add_route(to, router, {}); }, asks);

  EXPECT_NO_THROW(network.add_address(address, Vlan{0, 11}));
  EXPECT_NO_THROW(network.add_route(to, router, Vlan{0, 11}));
}

}  // namespace
}  // namespace warpseal::test
