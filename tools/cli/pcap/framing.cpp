#include "tools/cli/pcap/framing.h"

#include "pipeline/net/ethernet.h"
#include "pipeline/net/ip.h"

namespace warpseal::cli {
namespace {

constexpr size_t kMplsLabelBytes = 4;
constexpr size_t kMaxOuterBytes = limits::kMaxFrameBytes + 512;  // with the most padding

// Where the last type field lies, and where what it announces begins.
struct TypeField {
  size_t at;
  size_t payload_at;
};

TypeField first_type_field(Framing framing) {
  constexpr std::array<TypeField, 4> kByFraming{{{12, 14}, {14, 16}, {0, 20}, {0, 0}}};
  return kByFraming[static_cast<size_t>(framing)];
}

std::optional<TypeField> find_type(Framing framing, ConstBytes frame) {
  TypeField field = first_type_field(framing);
  while (field.payload_at <= frame.size()) {
    if (!ethernet::is_tag(load_be16(&frame[field.at]))) return field;
    field = {field.payload_at + 2, field.payload_at + ethernet::kTagBytes};
  }
  return std::nullopt;
}

bool is_mpls(uint16_t type) {
  return type == 0x8847 || type == 0x8848;
}

// MPLS does not say what it carries; the version nibble does (RFC 4928).
std::optional<size_t> find_ip_start(Framing framing, ConstBytes frame) {
  if (framing == Framing::kRawIp) return 0;
  const auto field = find_type(framing, frame);
  if (!field) return frame.size();
  const uint16_t type = load_be16(&frame[field->at]);
  if (type == ethernet::kTypeIpv4 || type == ethernet::kTypeIpv6) return field->payload_at;
  if (!is_mpls(type)) return std::nullopt;
  for (size_t at = field->payload_at; at + kMplsLabelBytes <= frame.size(); at += kMplsLabelBytes) {
    if ((frame[at + 2] & 1) != 0) return at + kMplsLabelBytes;  // the bottom of the stack
  }
  return frame.size();
}

}  // namespace

std::optional<Framing> framing_of(uint32_t link_type) {
  if (link_type == 1) return Framing::kEthernet;
  if (link_type == 113) return Framing::kLinuxCooked;
  if (link_type == 276) return Framing::kLinuxCooked2;
  if (link_type == 101 || link_type == 228 || link_type == 229) return Framing::kRawIp;
  return std::nullopt;
}

Frame reframe(const Frame& frame, Framing framing, std::vector<uint8_t>& room) {
  const auto found = find_ip(frame);
  const auto* packet = std::get_if<IpInFrame>(&found);
  if (packet == nullptr) return frame;
  room.assign(first_type_field(framing).payload_at, 0);
  set_ip_version(framing, room, packet->ip[0] >> 4 == 6);
  room.insert(room.end(), packet->ip.begin(), packet->ip.end());
  return {frame.time, framing, room, false};
}

std::variant<IpInFrame, Skip> find_ip(const Frame& frame) {
  if (!frame.framing) return Skip::kUnknownLink;
  const auto start = find_ip_start(*frame.framing, frame.bytes);
  if (!start) return Skip::kNotIp;
  const ConstBytes rest = frame.bytes.subspan(*start);
  const Skip unsound = frame.is_cut_short ? Skip::kCutShort : Skip::kMalformed;
  if (rest.empty()) return unsound;
  const int version = rest[0] >> 4;
  if (version != 4 && version != 6) return Skip::kNotIp;
  const size_t length =
      frame.is_cut_short ? IpPacket::stated_length(rest) : captured_ip_length(rest, version == 6);
  if ((length == 0 ? rest.size() : length) > kMaxOuterBytes) return Skip::kTooBig;
  if (length == 0) return unsound;
  return IpInFrame{frame.bytes.first(*start), rest.first(length)};
}

void set_ip_version(Framing framing, Bytes link_header, bool is_ipv6) {
  const auto field = framing == Framing::kRawIp ? std::nullopt : find_type(framing, link_header);
  if (!field || is_mpls(load_be16(&link_header[field->at]))) return;
  store_be16(&link_header[field->at], ethernet::type_of_ip(is_ipv6));
}

size_t captured_ip_length(ConstBytes data, bool is_ipv6) {
  if (data.size() < ip_header_bytes(is_ipv6) || data[0] >> 4 != (is_ipv6 ? 6 : 4)) return 0;
  const bool is_left_to_the_nic = data[0] == 0x45 && load_be16(&data[2]) == 0;
  return is_left_to_the_nic ? data.size() : IpPacket::stated_length(data);
}

}  // namespace warpseal::cli
