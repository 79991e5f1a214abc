// Route-based tunnels, their routes, and VRFs.
#include <gmock/gmock.h>

#include "config/load.h"
#include "config/restart.h"

namespace warpseal::test {
namespace {

constexpr std::string_view kRouteBased = R"(
vrfs = ( { name = "red"; table = 10; } );
ports = {
  plain = { device = "net_null0"; addresses = ["10.1.0.1/24"];
            subinterfaces = ( { vlan = 7; vrf = "red"; addresses = ["10.1.0.1/24"]; } ); };
  cipher = { device = "net_null1"; addresses = ["192.0.2.1/24"]; host_interface = "ws-cipher"; };
};
routes = ( { to = "10.2.0.0/16"; tunnel = "a"; weight = 3; },
           { to = "10.2.0.0/16"; tunnel = "b"; vrf = "red"; },
           { to = "10.0.0.0/8"; type = "blackhole"; metric = 9; },
           { to = "10.5.0.0/16"; via = "10.1.0.9"; },
           { to = "10.5.0.0/16"; via = "10.1.0.8"; vrf = "red"; } );
tunnels = ( { name = "a"; keying = "ike"; local = "192.0.2.1"; remote = "192.0.2.2"; if_id = 7;
              interface = { name = "ws-a"; addresses = ["169.254.1.2/30"]; }; },
            { name = "b"; keying = "ike"; local = "192.0.2.1"; remote = "192.0.2.3"; vrf = "red";
              interface = { name = "ws-b"; }; fragment = "after"; } );
)";

LoadedConfig load_route_based(std::string_view from = "", std::string_view to = "") {
  std::string text(kRouteBased);
  return load_config("routes.conf", text.replace(text.find(from), from.size(), to));
}

TEST(RouteSettings, AreReadWithTheirDefaults) {
  const LoadedConfig loaded = load_route_based();
  ASSERT_THAT(loaded.errors, testing::IsEmpty());
  EXPECT_THAT(loaded.warnings, testing::IsEmpty());
  const Config config = loaded.config.value_or(Config());
  EXPECT_TRUE(config.learns_routes);
  EXPECT_EQ(config.tunnels[0].remote_subnets, (std::vector{kAllIpv4, kAllIpv6}));
  EXPECT_TRUE(config.tunnels[0].encapsulation.fragments_before);
  EXPECT_FALSE(config.tunnels[1].encapsulation.fragments_before);
  ASSERT_EQ(config.routes.size(), 3U);
  EXPECT_EQ(config.routes[0].weight, 3);
  EXPECT_EQ(config.routes[1].vrf, VrfId::kFirstTenant);
  EXPECT_EQ(config.routes[2].type, RouteType::kBlackhole);
  const Prefix routed = *parse_prefix("10.5.0.0/16");
  EXPECT_THAT(config.ports[kPlainPort].routes,
              testing::IsSupersetOf({Route{routed, parse_address("10.1.0.9"), 0},
                                     Route{routed, parse_address("10.1.0.8"), 1}}));
  EXPECT_THAT(
      changes_that_need_a_restart(config, load_route_based("10;", "11;").config.value_or(config)),
      testing::ElementsAre("vrfs"));
}

TEST(RouteSettings, EachMistakeIsNamed) {
  const std::vector<std::array<const char*, 3>> mistakes{
      {R"(name = "red")", R"(name = "main")", "that name is reserved"},
      {"table = 10", "table = 254", "Linux reserves"},
      {R"(7; vrf = "red")", R"(7; vrf = "blue")", R"(no VRF "blue")"},
      {R"(7; vrf = "red";)", "7;", "already on another VLAN"},
      {"host_interface", R"(vrf = "red"; host_interface)", "share the cipher side"},
      {R"(tunnel = "a")", R"(tunnel = "c")", R"(no tunnel "c")"},
      {R"(tunnel = "a")", R"(tunnel = "a"; vrf = "red")", R"(in the VRF "main")"},
      {R"(tunnel = "a")", R"(tunnel = "a"; via = "10.1.0.9")", "not for a route into a tunnel"},
      {R"(tunnel = "b"; vrf = "red")", R"(tunnel = "a")", "already a route"},
      {R"("10.0.0.0/8")", R"("10.5.0.0/16")", "a plain port already has a route"},
      {R"("10.1.0.9";)", R"("10.1.0.9"; metric = 1;)", "not for a route with via"},
      {"weight = 3", "weight = 0", "weight"},
      {R"("ws-b")", R"("ws-a")", "this name is already used"},
      {R"("ws-b")", R"("ws-cipher")", "host_interface has this name"},
      {R"("ws-b")", R"("ws b")", "not a name for a Linux interface"},
      {"169.254.1.2/30", "169.254.1.0/30", "not a host's address"},
      {"net_null0", "net_af_xdp0,iface=eth0", "cannot keep sides or VRFs apart"},
      {"169.254.1.2/30", "10.1.0.1/32", "the plain port has 10.1.0.1"},
      {R"(fragment = "after")", "if_id = 7", "this if_id is already used"},
      {R"(interface = { name = "ws-b"; };)",
       R"(local_subnets = "10.1.0.0/24"; remote_subnets = "10.2.0.0/16";)", "give it interface"},
      {"tunnels =", R"(policies = { name = "p"; action = "protect"; tunnel = "a"; }; tunnels =)",
       "routes choose it"}};
  for (const auto& [from, to, complaint] : mistakes) {
    EXPECT_THAT(load_route_based(from, to).errors, testing::Contains(testing::HasSubstr(complaint)))
        << to;
  }
  EXPECT_THAT(
      load_route_based("tunnels =", R"(policies = { name = "p"; action = "bypass"; }; tunnels =)")
          .warnings,
      testing::ElementsAre(testing::HasSubstr("in the clear while its route is withdrawn")));
}

}  // namespace
}  // namespace warpseal::test
