#include "pipeline/net/icmp.h"

#include <algorithm>

namespace warpseal::icmp {
namespace {

constexpr size_t kMostErrorBytes = 576;  // RFC 1812 section 4.3.2.3

bool is_error_type(uint8_t type) {
  return (type >= 3 && type <= 5) || type == 11 || type == 12;
}

void set_checksum(Bytes message) {
  store_be16(&message[2], 0);
  store_be16(&message[2], checksum(message));
}

}  // namespace

bool is_echo_request(const Ipv4Packet& packet) {
  const Bytes message = packet.payload();
  return packet.protocol() == protocol::kIcmp && !packet.is_fragment() &&
         packet.source().is_unicast() && message.size() >= kHeaderBytes &&
         message[0] == kEchoRequest && checksum(message) == 0;
}

size_t turn_into_echo_reply(const Ipv4Packet& request) {
  const Bytes old_message = request.payload();
  const Bytes message = request.bytes().subspan(Ipv4Header::kBytes, old_message.size());
  const Ipv4Header header{
      .source = request.destination(),
      .destination = request.source(),
      .protocol = protocol::kIcmp,
      .total_length = static_cast<uint16_t>(Ipv4Header::kBytes + message.size()),
      .id = request.id(),
      .tos = static_cast<uint8_t>(request.tos() & 0xfc)};
  std::memmove(message.data(), old_message.data(), message.size());
  header.write(request.bytes().data());
  message[0] = kEchoReply;
  set_checksum(message);
  return header.total_length;
}

bool may_send_error_about(const Ipv4Packet& packet) {
  if (packet.is_later_fragment()) return false;
  if (!packet.source().is_unicast() || !packet.destination().is_unicast()) return false;
  const Bytes message = packet.payload();
  return packet.protocol() != protocol::kIcmp || (!message.empty() && !is_error_type(message[0]));
}

size_t error_length(const Ipv4Packet& offender) {
  return std::min(kMostErrorBytes, Ipv4Header::kBytes + kHeaderBytes + offender.size());
}

void write_error(Bytes to, Error error, Ipv4 source, const Ipv4Packet& offender) {
  constexpr uint8_t kInternetworkControl = 0xc0;  // RFC 1812 section 4.3.2.5
  Ipv4Header{.source = source,
             .destination = offender.source(),
             .protocol = protocol::kIcmp,
             .total_length = static_cast<uint16_t>(to.size()),
             .id = offender.id(),
             .tos = kInternetworkControl}
      .write(to.data());
  const Bytes message = to.subspan(Ipv4Header::kBytes);
  message[0] = error.type;
  message[1] = error.code;
  store_be32(&message[4], error.mtu);
  std::copy_n(offender.bytes().begin(), message.size() - kHeaderBytes, &message[kHeaderBytes]);
  set_checksum(message);
}

}  // namespace warpseal::icmp
