#include "pipeline/io/checksum_offload.h"

#include "pipeline/net/ethernet.h"
#include "pipeline/net/udp.h"

namespace warpseal {

void finish_offloaded_checksum(Bytes frame) {
  constexpr size_t kTcpHeaderBytes = 20;
  constexpr size_t kTcpChecksumAt = 16;
  constexpr size_t kUdpChecksumAt = 6;

  if (frame.size() < ethernet::kHeaderBytes) return;
  while (ethernet::begins_with_tag(frame)) frame = frame.subspan(ethernet::kTagBytes);
  const bool is_ipv6 = ethernet::type(frame) == ethernet::kTypeIpv6;
  if (!is_ipv6 && ethernet::type(frame) != ethernet::kTypeIpv4) return;
  const auto ip = IpPacket::parse(frame.subspan(ethernet::kHeaderBytes), is_ipv6);
  if (!ip) return;
  const NextLayer next = ip->next_layer();
  const bool is_udp = next.starts(protocol::kUdp, udp::kHeaderBytes);
  // Linux finishes a checksum before it fragments.
  if (next.is_fragment || !(is_udp || next.starts(protocol::kTcp, kTcpHeaderBytes))) return;

  uint8_t* field = &next.bytes[is_udp ? kUdpChecksumAt : kTcpChecksumAt];
  const ConstBytes addresses = is_ipv6 ? ip->bytes().subspan(8, 32) : ip->bytes().subspan(12, 8);
  const auto pseudo_header = static_cast<uint16_t>(
      ~fold_checksum(uint64_t{sum_of(addresses)} + next.protocol + next.bytes.size()));
  if (load_be16(field) != pseudo_header) return;
  const uint16_t finished = checksum(next.bytes);
  store_be16(field, is_udp && finished == 0 ? 0xffff : finished);
}

}  // namespace warpseal
