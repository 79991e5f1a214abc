#include "pipeline/ipsec/sa.h"

namespace warpseal {

// SAs to one peer share the space of IP IDs, so each starts at a place of its own.
OutboundSa::OutboundSa(const SaSpec& sa_spec, const DatedHeader& first, KeySlot key)
    : Sa(sa_spec, first),
      sequence(spec.esn),
      sending{.framing = esp::Framing(*spec.suite),
              .spi = spec.spi,
              .first_id = std::rotl(static_cast<uint32_t>(spec.spi) * 0x9e3779b1U, 16),
              .key = key,
              .lane = spec.lane,
              .has_counter_iv = spec.suite->has_counter_iv()} {
  remote_port.set(first.encapsulation.remote_port);
}

void OutboundSa::inherit(const OutboundSa& earlier) {
  path.inherit(earlier.path);
  if (earlier.header().encapsulation.remote_port == header().encapsulation.remote_port) {
    remote_port.set(earlier.remote_port.value());
  }
}

// The quick path would finish the packets of an earlier passage as if they were of this one, so it
// stays shut until the last of them has left the engine.
void OutboundSa::follow(const DatedHeader& header, uint64_t released) {
  const bool is_settled = released >= header.revision;
  if (is_settled && followed_ != header.revision) {
    followed_ = header.revision;
    sending.outer = {header.local.ipv4(), header.remote.ipv4(), protocol::kEsp};
    sending.remote = header.remote.ipv4();
  }
  const Encapsulation& encap = header.encapsulation;
  const bool is_quick = is_settled && !header.remote.is_ipv6 && !encap.is_layer2 && !encap.in_udp &&
                        !encap.dscp && encap.copies_ecn &&
                        encap.dont_fragment == DontFragment::kCopy && !path.is_below_floor();
  const uint32_t mtu = is_quick ? inner_mtu(header) : 0;
  if (sending.quick_mtu != mtu) sending.quick_mtu = mtu;  // other lanes read this line
}

}  // namespace warpseal
