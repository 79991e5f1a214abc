#include "tools/bench/rfc2544/esp_sealer.h"

#include <bit>
#include <utility>

#include "pipeline/net/udp.h"

namespace warpseal::bench::rfc2544 {

EspSealer::EspSealer(const TunnelConfig& tunnel, ConstBytes inner)
    : reference_(tunnel.suite->name, tunnel.inbound[0].key, tunnel.inbound[0].auth_key,
                 tunnel.inbound[0].spi, tunnel.esn),
      esp_at_(Ipv4Header::kBytes + (tunnel.encapsulation.in_udp ? udp::kHeaderBytes : 0)) {
  const Encapsulation& encapsulation = tunnel.encapsulation;
  const std::vector<uint8_t> text = reference_.with_trailer(inner, protocol::kIpv4);
  outer_.resize(esp_at_ + reference_.front_bytes() + text.size() + reference_.icv_bytes());
  const uint8_t carried = encapsulation.in_udp ? protocol::kUdp : protocol::kEsp;
  IpHeader{tunnel.remote.value(), tunnel.local, carried}.write(outer_);
  if (encapsulation.in_udp) {
    udp::write_header(Bytes(outer_).subspan(Ipv4Header::kBytes), encapsulation.remote_port,
                      encapsulation.local_port);
  }
  std::ranges::copy(text, &outer_[esp_at_ + reference_.front_bytes()]);
  if (!std::string_view(tunnel.suite->name).ends_with("gcm16")) return;

  const Iv iv{0, inner.size()};
  const auto icv_of = [](ConstBytes esp) { return load_native<Icv>(esp.last(sizeof(Icv)).data()); };
  reference_.seal_in_place(Bytes(outer_).subspan(esp_at_), 0, iv);
  icv_ = icv_of(outer_);
  for (uint64_t bit = 1; bit != 0; bit <<= 1) {
    const Icv other = icv_of(reference_.seal(text, bit, iv));
    icv_changes_.push_back({other[0] ^ icv_[0], other[1] ^ icv_[1]});
  }
}

void EspSealer::write(uint8_t* to, uint64_t sequence) {
  std::memcpy(to, outer_.data(), outer_.size());
  const Bytes esp(to + esp_at_, outer_.size() - esp_at_);
  if (icv_changes_.empty()) return reference_.seal_in_place(esp, sequence, {0, sequence});
  for (uint64_t bits = std::exchange(sequence_, sequence) ^ sequence; bits != 0; bits &= bits - 1) {
    const Icv& change = icv_changes_[std::countr_zero(bits)];
    icv_ = {icv_[0] ^ change[0], icv_[1] ^ change[1]};
  }
  store_be32(&esp[4], static_cast<uint32_t>(sequence));
  store_native(esp.last(sizeof(Icv)).data(), icv_);
}

}  // namespace warpseal::bench::rfc2544
