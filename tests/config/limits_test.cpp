// Each limit of the configuration, as docs/security.md states it: at it, and one past it.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "config/load.h"

namespace warpseal::test {
namespace {

using Make = std::function<std::string(size_t count)>;

std::string listed(size_t count, const Make& make_entry, std::string_view between = ",") {
  std::string text;
  for (size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : between).append(make_entry(i));
  return text;
}

// In 10.0.0.0/8, from 10.2.0.0 on.
std::string numbered_host(size_t number) {
  return fmt::format("10.{}.{}.{}", 2 + (number >> 16), number >> 8 & 255, number & 255);
}
std::string numbered_subnet(size_t number) {
  return fmt::format("\"{}/32\"", numbered_host(number));
}
std::string numbered_sa(size_t number) {
  return fmt::format("{{ spi = {}; key = \"{:08x}{}\"; }}", 256 + number, number,
                     std::string(32, 'a'));
}

struct Parts {
  std::string more = {};
  std::string plain = "addresses = \"10.0.0.1/8\";";
  std::string tunnel = "keying = \"ike\"; local_subnets = \"10.1.0.0/16\";";
  std::string remote_subnets = "\"10.2.0.0/16\"";
  size_t tunnels = 1;

  std::string text() const {
    const auto make_tunnel = [this](size_t i) {
      return fmt::format(
          "{{ name = \"t{}\"; local = \"192.0.2.1\"; remote = \"192.0.2.2\"; {} remote_subnets = "
          "[{}]; }}",
          i, tunnel, tunnels == 1 ? remote_subnets : numbered_subnet(i));
    };
    return fmt::format(
        "ports = {{ plain = {{ device = \"net_null0\"; {} }};\n"
        "cipher = {{ device = \"net_null1\"; addresses = \"192.0.2.1/24\"; }}; }};\n"
        "tunnels = ({});\n{}\n",
        plain, listed(tunnels, make_tunnel), more);
  }
};

LoadedConfig load_text(const std::string& text) {
  return load_config("limits.conf", text);
}

void expect_refusal(const std::string& text, const std::string& words) {
  EXPECT_THAT(load_text(text).errors, testing::Contains(testing::HasSubstr(words)));
}

void expect_limit(size_t most, const std::function<Parts(size_t count)>& make) {
  SCOPED_TRACE(most);
  EXPECT_THAT(load_text(make(most).text()).errors, testing::IsEmpty());
  expect_refusal(make(most + 1).text(), std::to_string(most));
}

Parts with_list(std::string_view name, size_t count, const Make& make_entry) {
  return {fmt::format("{} = ({});", name, listed(count, make_entry))};
}

TEST(ConfigLimits, Tunnels) {
  expect_limit(65536, [](size_t count) { return Parts{.tunnels = count}; });
}

TEST(ConfigLimits, AHiddenTunnelIsFoundAmongTheMostThatAFileMayHave) {
  std::string text = Parts{.tunnel = "suite = \"aes128gcm16\"; local_subnets = \"10.1.0.0/16\"; #",
                           .tunnels = 65536}
                         .text();
  text.replace(text.rfind(numbered_host(65535)), numbered_host(65535).size(), numbered_host(7));
  std::string keyed;
  size_t number = 0;
  for (const char c : text) {
    keyed += c != '#' ? std::string(1, c)
                      : fmt::format("outbound = {}; inbound = {};", numbered_sa(number),
                                    numbered_sa(number + 1));
    number += c == '#' ? 2 : 0;
  }
  EXPECT_THAT(load_text(keyed).warnings,
              testing::ElementsAre(testing::HasSubstr("RFC 8221"),
                                   testing::ContainsRegex("tunnels.65535.*earlier tunnel \"t7\"")));
}

TEST(ConfigLimits, PairsOfSubnets) {
  expect_limit(
      262144, [](size_t count) { return Parts{.remote_subnets = listed(count, numbered_subnet)}; });
}

TEST(ConfigLimits, PoliciesAndTheirCombinations) {
  expect_limit(16384, [](size_t count) {
    return with_list("policies", count, [](size_t i) {
      return fmt::format("{{ name = \"p{}\"; action = \"discard\"; remote_subnets = {}; }}", i,
                         numbered_subnet(i));
    });
  });
  expect_limit(65536, [](size_t count) {
    return Parts{fmt::format(
        "policies = ({{ name = \"p\"; action = \"discard\"; protocol = \"udp\"; local_subnets = "
        "\"10.0.0.0/8\"; remote_subnets = \"10.0.0.0/8\"; local_ports = \"{}\"; }});",
        listed(count, [](size_t i) { return std::to_string(i % 65536); }))};
  });
}

TEST(ConfigLimits, RoutesNeighboursAndAddresses) {
  expect_limit(16384, [](size_t count) {
    return with_list("routes", count, [](size_t i) {
      return fmt::format("{{ to = {}; via = \"192.0.2.9\"; }}", numbered_subnet(i));
    });
  });
  expect_limit(16384, [](size_t count) {
    return with_list("neighbours", count, [](size_t i) {
      return fmt::format("{{ address = \"{}\"; mac = \"02:00:00:00:00:01\"; }}", numbered_host(i));
    });
  });
  expect_limit(256, [](size_t count) {
    const auto own = [](size_t i) { return fmt::format("\"10.{}.0.1/16\"", i % 256); };
    return Parts{"", fmt::format("addresses = [{}];", listed(count, own))};
  });
}

TEST(ConfigLimits, InboundSas) {
  expect_limit(16, [](size_t count) {
    return Parts{.tunnel = fmt::format("suite = \"aes128gcm16\"; local_subnets = \"10.1.0.0/16\"; "
                                       "outbound = {}; inbound = ({});",
                                       numbered_sa(99), listed(count, numbered_sa))};
  });
}

TEST(ConfigLimits, SingleNumbers) {
  for (const auto& [pattern, most] : {std::pair<std::string, size_t>{"key_workers = #;", 64},
                                      {"cipher_workers = #;", 64},
                                      {"key_slots = #;", 2097152},
                                      {"dpdk = { cores = \"1-#\"; };", 64},
                                      {"scheduler = { depth = #; };", 32},
                                      {"scheduler = { batch_packets = #; };", 4096},
                                      {"scheduler = { max_latency_us = #; };", 1000000}}) {
    expect_limit(most, [text = pattern](size_t count) {
      return Parts{std::string(text).replace(text.find('#'), 1, std::to_string(count))};
    });
  }
  expect_limit(9216, [](size_t mtu) {
    return Parts{"", fmt::format("addresses = \"10.0.0.1/8\"; mtu = {};", mtu)};
  });
}

TEST(ConfigLimits, WhatWouldKeepTheParserBusyIsRefusedBeforeIt) {
  const auto nested = [](size_t depth) {
    return "a = " + std::string(depth, '(') + std::string(depth, ')');
  };
  expect_refusal(nested(16), "a: unknown setting");
  expect_refusal(nested(17), "nests too deep");
  expect_refusal(listed(
                     100'000, [](size_t i) { return fmt::format("a{} = 1", i); }, ";"),
                 "a group has over 64 settings");
  expect_refusal("a = [" + listed(4'194'305, [](size_t) { return "\"\""; }) + "];",
                 "over 4194304 values");
  EXPECT_THAT(load_config("/dev/zero").errors, testing::Contains(testing::HasSubstr("64 MiB")));
}

TEST(ConfigLimits, AHundredFindingsAreShown) {
  const LoadedConfig wrong = load_text(Parts{.tunnel = "", .tunnels = 1000}.text());
  ASSERT_EQ(wrong.errors.size(), 101);
  EXPECT_THAT(wrong.errors.back(), testing::HasSubstr("there are more errors"));
  const LoadedConfig odd = load_text(
      Parts{.tunnel = "keying = \"ike\"; local_subnets = \"10.1.0.1/16\";", .tunnels = 1000}
          .text());
  EXPECT_TRUE(odd.config);
  ASSERT_EQ(odd.warnings.size(), 101);
  EXPECT_THAT(odd.warnings.back(), testing::ContainsRegex("and 90[0-9] more warnings"));
}

}  // namespace
}  // namespace warpseal::test
