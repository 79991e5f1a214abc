#include "tools/cli/pcap/frame_counts.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <stdexcept>

namespace warpseal::cli {
namespace {

struct Reason {
  const char* name;
  const char* meaning;
};

constexpr auto kReasons = std::to_array<Reason>({
    {"unknown_link", "from an interface whose framing cannot be used"},
    {"not_ip", "neither IPv4 nor IPv6"},
    {"cut_short", "truncated in the capture; use a larger snap length"},
    {"malformed", "a header is wrong"},
    {"too_big", "longer than a jumbo frame; capture with GRO and TSO off"},
    {"no_tunnel", "it matches no policy, and is not from a tunnel's local to its remote subnets"},
    {"no_keys", "its tunnel gets its keys from IKE"},
    {"policy", "a policy discards it"},
    {"stray_fragment", "a policy needs its ports, and its first fragment did not come before it"},
    {"not_esp", "in the clear, and no policy bypasses it"},
    {"keepalive", "a NAT keepalive"},
    {"unknown_spi", "no tunnel has its SPI"},
    {"auth_failed", "a wrong ICV; check the key, suite and esn"},
    {"bad_padding", "authentic, with a wrong trailer"},
    {"dummy", "cover traffic"},
    {"unsupported_protocol", "the payload does not match the tunnel's mode"},
    {"selector_mismatch", "its inner packet is outside its tunnel's subnets or policies"},
    {"repeated_fragment", "the capture shows it twice"},
    {"reassembly_failed", "a fragment whose other parts are missing"},
    {"sequence_exhausted", "its tunnel has no sequence numbers left; set esn = true"},
});
static_assert(kReasons.size() == FrameCounts().skipped.size());

}  // namespace

// They share their names.
Skip skip_for(Drop reason) {
  const std::string_view name = kDropNames[static_cast<size_t>(reason)];
  for (size_t i = 0; i < kReasons.size(); ++i) {
    if (kReasons[i].name == name) return static_cast<Skip>(i);
  }
  throw std::runtime_error(fmt::format("ESP refused a packet: {}", name));
}

std::string FrameCounts::as_text(std::string_view verb) const {
  std::string text = fmt::format("{} read, {} {}", read, converted, verb);
  if (bypassed != 0) text += fmt::format(", {} bypassed", bypassed);
  if (joined != 0) text += fmt::format(", {} reassembled with their first fragments", joined);
  text += fmt::format(", {} skipped\n", std::reduce(skipped.begin(), skipped.end()));
  for (size_t i = 0; i < skipped.size(); ++i) {
    if (skipped[i] == 0) continue;
    text += fmt::format("{:>10}  {}: {}\n", skipped[i], kReasons[i].name, kReasons[i].meaning);
  }
  return text;
}

std::string FrameCounts::as_json(std::string_view verb) const {
  auto reasons = nlohmann::ordered_json::object();
  for (size_t i = 0; i < skipped.size(); ++i) {
    if (skipped[i] != 0) reasons[kReasons[i].name] = skipped[i];
  }
  const nlohmann::ordered_json object{{"read", read},
                                      {verb, converted},
                                      {"bypassed", bypassed},
                                      {"joined", joined},
                                      {"skipped", reasons}};
  return object.dump() + "\n";
}

}  // namespace warpseal::cli
