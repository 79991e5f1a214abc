#include "config/encapsulation.h"

#include "common/limits.h"

namespace warpseal::config {
namespace {

void read_udp(const Group& tunnel, bool is_negotiated, Encapsulation& how) {
  if (const auto encap = tunnel.find("udp_encap")) how.in_udp = encap->boolean();
  const auto number = [&](std::string_view name, uint64_t least, uint64_t most, uint64_t usual) {
    const auto setting = tunnel.find(name);
    if (setting && !how.in_udp && !is_negotiated) {
      setting->findings().warn(
          setting->finding("it has no effect without UDP", "remove it, or set udp_encap = true"));
    }
    return setting ? setting->number(least, most) : usual;
  };
  how.local_port = number("local_port", 1, UINT16_MAX, how.local_port);
  how.remote_port = number("remote_port", 1, UINT16_MAX, how.remote_port);
  how.keepalive = std::chrono::seconds(
      number("keepalive_seconds", 0, limits::kMaxKeepalive.count(), how.keepalive.count()));
}

std::optional<uint8_t> read_dscp(const Setting& setting) {
  if (setting.is_text() && lower_case(trimmed(setting.text())) == "copy") return std::nullopt;
  try {
    return setting.number(0, 63);
  } catch (Finding& finding) {
    finding.remedy += ", or \"copy\"";
    throw;
  }
}

}  // namespace

Encapsulation read_encapsulation(const Group& tunnel, bool is_ipv6, bool is_negotiated) {
  constexpr std::array<std::string_view, 2> kModes{"ip", "layer2"};
  constexpr std::array<std::string_view, 3> kDontFragment{"copy", "set", "clear"};
  constexpr std::array<std::string_view, 2> kFragment{"after", "before"};
  Encapsulation how;
  if (const auto mode = tunnel.find("mode")) how.is_layer2 = mode->choice(kModes) == 1;
  read_udp(tunnel, is_negotiated, how);
  if (const auto mtu = tunnel.find("path_mtu")) {
    how.path_mtu = mtu->number(is_ipv6 ? limits::kMinIpv6Mtu : limits::kMinMtu, limits::kMaxMtu);
  }
  how.fragments_before = tunnel.find("interface").has_value();
  if (const auto fragment = tunnel.find("fragment")) {
    how.fragments_before = fragment->choice(kFragment) == 1;
    if (how.fragments_before && how.is_layer2) {
      throw fragment->finding("a layer-2 tunnel carries every frame as it is", "remove it");
    }
  }
  if (const auto clamp = tunnel.find("clamp_mss")) how.clamps_mss = clamp->boolean();
  if (const auto df = tunnel.find("df")) {
    how.dont_fragment = static_cast<DontFragment>(df->choice(kDontFragment));
  }
  if (const auto dscp = tunnel.find("dscp")) how.dscp = read_dscp(*dscp);
  if (const auto ecn = tunnel.find("ecn")) how.copies_ecn = ecn->boolean();
  return how;
}

}  // namespace warpseal::config
