#include "daemon/control/frame_summary.h"

#include "pipeline/io/vlan.h"
#include "pipeline/net/ethernet.h"
#include "pipeline/net/udp.h"

namespace warpseal::control {
namespace {

void add_esp(Json& summary, ConstBytes esp) {
  if (esp.size() < kEspHeaderBytes || load_be32(esp.data()) == 0) return;  // or it is IKE
  summary["spi"] = load_be32(esp.data());
  summary["sequence"] = load_be32(&esp[4]);
}

Json summarize_ip(Bytes start, bool is_ipv6, const TunnelTable* tunnels) {
  const auto ip = IpPacket::parse_start(start, is_ipv6);
  if (!ip) return {};
  const NextLayer next = ip->next_layer();
  Json summary{{"source", to_string(ip->source())},
               {"destination", to_string(ip->destination())},
               {"protocol", next.protocol},
               {"ttl", ip->ttl()}};
  if (next.is_fragment) summary["fragment"] = next.is_later_fragment ? "later" : "first";
  if (next.is_later_fragment || next.bytes.size() < 4) return summary;
  if (next.protocol == protocol::kEsp) add_esp(summary, next.bytes);
  if (protocol::is_icmp(next.protocol)) summary["icmp_type"] = next.bytes[0];
  if (!protocol::has_ports(next.protocol)) return summary;
  const uint16_t from = udp::source_port(next.bytes);
  const uint16_t to = udp::destination_port(next.bytes);
  summary["source_port"] = from;
  summary["destination_port"] = to;
  if (next.starts(protocol::kUdp, udp::kHeaderBytes) && tunnels != nullptr &&
      (tunnels->listens_on(from) || tunnels->listens_on(to))) {
    add_esp(summary, next.bytes.subspan(udp::kHeaderBytes));
  }
  return summary;
}

}  // namespace

Json summarize_frame(Bytes start, size_t length, const TunnelTable* tunnels) {
  Json summary{{"bytes", length}};
  for (; ethernet::begins_with_tag(start); start = start.subspan(ethernet::kTagBytes)) {
    summary["vlan"].push_back(load_be16(&start[ethernet::kHeaderBytes]) & Vlan::kIdMask);
  }
  if (start.size() < ethernet::kHeaderBytes) return summary;
  const uint16_t type = ethernet::type(start);
  summary["ether_type"] = type;
  if (type != ethernet::kTypeIpv4 && type != ethernet::kTypeIpv6) return summary;
  const Json ip =
      summarize_ip(start.subspan(ethernet::kHeaderBytes), type == ethernet::kTypeIpv6, tunnels);
  if (!ip.is_null()) summary.update(ip);
  return summary;
}

Json summarize_ip_in(Bytes start) {
  if (start.size() <= ethernet::kHeaderBytes) return {};
  const Bytes ip = start.subspan(ethernet::kHeaderBytes);
  return summarize_ip(ip, ip[0] >> 4 == 6, nullptr);
}

}  // namespace warpseal::control
