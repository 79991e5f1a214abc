#include "common/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/text.h"

namespace warpseal {

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  in_addr parsed{};
  if (inet_pton(AF_INET, std::string(text).c_str(), &parsed) != 1) return std::nullopt;
  return Ipv4{ntohl(parsed.s_addr)};
}

std::optional<Prefix> parse_prefix(std::string_view text) {
  const size_t slash = text.find('/');
  const auto address = parse_ipv4(text.substr(0, slash));
  const auto length = slash == std::string_view::npos ? 32 : parse_unsigned(text.substr(slash + 1));
  if (!address || !length || *length > 32) return std::nullopt;
  return Prefix{*address, static_cast<uint8_t>(*length)};
}

std::optional<Mac> parse_mac(std::string_view text) {
  Mac mac{};
  if (text.size() != 3 * mac.size() - 1) return std::nullopt;
  for (size_t i = 0; i < mac.size(); ++i) {
    const auto byte = parse_unsigned(text.substr(3 * i, 2), 16);
    const bool separated = i == 0 || text[3 * i - 1] == ':' || text[3 * i - 1] == '-';
    if (!byte || !separated) return std::nullopt;
    mac[i] = static_cast<uint8_t>(*byte);
  }
  return mac;
}

std::string to_string(Ipv4 address) {
  const uint32_t bits = address.bits;
  return fmt::format("{}.{}.{}.{}", bits >> 24, bits >> 16 & 255, bits >> 8 & 255, bits & 255);
}

std::string to_string(Prefix prefix) {
  return fmt::format("{}/{}", to_string(prefix.address), prefix.length);
}

std::string to_string(const Mac& mac) {
  return fmt::format("{:02x}", fmt::join(mac, ":"));
}

}  // namespace warpseal
