// Any number of ports, their roles, and bonds.
#include <gmock/gmock.h>

#include "config/load.h"
#include "config/restart.h"

namespace warpseal::test {
namespace {

constexpr std::string_view kManyPorts = R"(
ports = {
  Trunk = { device = "net_null0"; host_interface = "ws-trunk";
            subinterfaces = ( { vlan = 10; role = "plain"; addresses = ["10.1.0.1/24"]; },
                              { vlan = 20; role = "cipher"; addresses = ["192.0.2.1/24"]; } ); };
  isp2 = { members = ["3B:00.0", "0000:3b:00.1"]; bond = "lacp"; role = "cipher";
           addresses = ["198.51.100.7/32"]; host_interface = "ws-isp2"; };
  plain = { device = "000D3A4E-1B2C-000d-3a4e-1b2c000d3a4e"; addresses = ["10.1.7.1/24"]; };
};
routes = ( { to = "0.0.0.0/0"; via = "192.0.2.254"; },
           { to = "0.0.0.0/0"; via = "10.1.0.254"; },
           { to = "0.0.0.0/0"; via = "198.51.100.1"; port = "isp2"; } );
tunnels = ( { name = "a"; keying = "ike"; local = "198.51.100.7"; remote = "203.0.113.5";
              local_subnets = ["10.1.0.0/16"]; remote_subnets = ["10.2.0.0/16"]; } );
)";

LoadedConfig load_many_ports(std::string_view from = "", std::string_view to = "") {
  std::string text(kManyPorts);
  return load_config("ports.conf", text.replace(text.find(from), from.size(), to));
}

TEST(Topologies, PortsHaveAnyNameAndLinksTheirOwnRoles) {
  const LoadedConfig loaded = load_many_ports();
  ASSERT_THAT(loaded.errors, testing::IsEmpty());
  EXPECT_THAT(loaded.warnings, testing::IsEmpty());
  const std::vector<PortConfig> ports = loaded.config.value_or(Config()).ports;
  ASSERT_EQ(ports.size(), 3U);
  EXPECT_EQ(ports[0].name, "trunk");
  EXPECT_EQ(ports[0].role, Role::kCipher);
  EXPECT_EQ(ports[0].role_of(ports[0].links[0]), Role::kPlain);
  EXPECT_EQ(ports[0].role_of(ports[0].links[1]), Role::kCipher);
  EXPECT_EQ(ports[0].routes.size(), 4U);
  EXPECT_EQ(ports[1].bond, BondMode::kLacp);
  EXPECT_THAT(ports[1].members, testing::ElementsAre("0000:3b:00.0", "0000:3b:00.1"));
  EXPECT_EQ(ports[2].device, "000d3a4e-1b2c-000d-3a4e-1b2c000d3a4e");
  EXPECT_EQ(bus_of(ports[2].device), Bus::kVmbus);
}

TEST(Topologies, EachMistakeIsNamed) {
  std::string many = "ports = {";
  for (int i = 0; i < 15; ++i) many += fmt::format("p{} = {{}};", i);
  const std::vector<std::array<std::string, 3>> mistakes{
      {R"(role = "cipher";
)",
       "", "ports.isp2: it has no role"},
      {R"(role = "plain";)", "", "subinterfaces[0]: it has no role"},
      {R"(role = "plain";)", R"(role = "inside";)", "subinterfaces[0].role"},
      {R"(role = "cipher"; addresses)", R"(role = "cipher"; vrf = "main"; addresses)",
       "share the cipher side"},
      {"plain = {", R"(plain = { role = "cipher";)", "the port is named plain"},
      {"plain = {", "TRUNK = {", "it is set twice"},
      {"ports = {", many, "the limit is 16"},
      {"vlan = 10;", "vlan = [20, 10];", "both sides are inside VLAN 20"},
      {"vlan = 20;", "vlan = [10, 20];", "both sides are inside VLAN 10"},
      {"net_null0", "net_af_xdp0,iface=eth0", "cannot keep sides or VRFs apart"},
      {"10.1.7.1/24", "10.1.0.2/24", "the port trunk has 10.1.0.0/24 already"},
      {"198.51.100.7/32", "192.0.2.1/32", "the port trunk has 192.0.2.1 already"},
      {R"(addresses = ["10.1.7.1/24"];)", "", "ports.plain: it has no address"},
      {"0000:3b:00.1", "3b:00.0", R"(the port isp2 has "0000:3b:00.0" already)"},
      {"0000:3b:00.1", "net_af_packet0,iface=a", "both NICs and Linux interfaces"},
      {"3B:00.0", "net_af_xdp0,iface=a", "cannot be in a bond"},
      {R"("3B:00.0", "0000:3b:00.1"];)", R"("net_af_packet0,iface=a"]; mtu = 1501;)",
       "at most 1500"},
      {R"("3B:00.0", "0000:3b:00.1")", "", "ports.isp2.members: it is empty"},
      {R"(bond = "lacp";)", "", "ports.isp2.bond: it is missing"},
      {R"("lacp")", R"("balance-rr")", "active-backup"},
      {"bond =", R"(device = "net_null1"; bond =)", "the port has members"},
      {"plain = {", R"(plain = { bond = "lacp";)", "the port has no members"},
      {"ws-isp2", "ws-trunk", "the same host_interface"},
      {"ports = {", R"(ports = { x = { device = "net_af_xdp0,iface=a"; role = "cipher"; mtu = 2901;
                                       addresses = "203.0.113.1/24"; };)",
       "can be over 2900"},
      {R"(port = "isp2")", R"(port = "cipher")", "trunk, isp2, plain"},
      {R"("198.51.100.1"; port = "isp2")", R"("10.1.7.254")", "the plain side already has a route"},
      {R"("198.51.100.1"; port = "isp2")", R"("192.0.2.253")", "that port already has a route"},
      {R"("0.0.0.0/0"; via = "198)", R"("8.0.0.0/8"; via = "198)",
       "the isp2 port has no route to 203.0.113.5"},
      {R"(local = "198.51.100.7")", R"(local = "10.1.0.1")", "not an address of the cipher side"}};
  for (const auto& [from, to, complaint] : mistakes) {
    EXPECT_THAT(load_many_ports(from, to).errors, testing::Contains(testing::HasSubstr(complaint)))
        << to;
  }
}

TEST(Topologies, BothSidesAreNeededAndLayer2TakesAWholePort) {
  const auto errors_of = [](const std::string& links) {
    return load_config("ports.conf", R"(ports = { cipher = { device = "net_null0"; vlan = 20;
        addresses = "192.0.2.1/24"; )" + links +
                                         R"( }; };
      tunnels = ( { name = "a"; keying = "ike"; mode = "layer2"; local = "192.0.2.1";
                    remote = "192.0.2.2"; } );)")
        .errors;
  };
  EXPECT_THAT(errors_of(""), testing::ElementsAre(testing::HasSubstr("has the role plain")));
  EXPECT_THAT(
      errors_of(R"(subinterfaces = { vlan = 10; role = "plain"; addresses = "10.1.0.1/24"; };)"),
      testing::ElementsAre(testing::HasSubstr("a plain port of its own")));
}

TEST(Topologies, WhatMayBeMeantDrawsAWarning) {
  EXPECT_THAT(load_many_ports("vlan = 20;", "").warnings,
              testing::ElementsAre(testing::HasSubstr("the cipher side is untagged")));
  EXPECT_THAT(load_many_ports(R"(host_interface = "ws-isp2";)", "").warnings,
              testing::ElementsAre(testing::HasSubstr("cannot reach Linux through the isp2 port")));
}

TEST(Topologies, PortsRolesAndMembersChangeOnlyAtARestart) {
  const auto changes = [](std::string_view from, std::string_view to) {
    return changes_that_need_a_restart(load_many_ports().config.value_or(Config()),
                                       load_many_ports(from, to).config.value_or(Config()));
  };
  EXPECT_THAT(changes("Trunk", "arm"), testing::ElementsAre("the names or the order of the ports"));
  EXPECT_THAT(changes("00.1", "00.2"), testing::ElementsAre("ports.isp2.members"));
  EXPECT_THAT(changes("lacp", "active-backup"), testing::ElementsAre("ports.isp2.bond"));
  EXPECT_THAT(changes(R"("plain"; addresses = ["10.1.0.1/24"])",
                      R"("cipher"; addresses = ["10.1.0.1/24"])"),
              testing::ElementsAre("the roles of ports.trunk"));
}

}  // namespace
}  // namespace warpseal::test
