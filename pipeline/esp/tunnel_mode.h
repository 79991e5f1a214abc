// The headers of ESP in tunnel mode over IPv4 (RFC 4303 sections 2 and 3.1.2).
#pragma once

#include <optional>

#include "pipeline/engine/trailer.h"
#include "pipeline/esp/iv.h"
#include "pipeline/esp/tunnel.h"
#include "pipeline/net/ipv4.h"

namespace warpseal::esp {

// From the start of the outer packet to the start of the inner one.
constexpr size_t front_bytes(const Suite& suite) {
  return Ipv4Header::kBytes + kEspHeaderBytes + suite.iv_bytes;
}

constexpr size_t outer_length(const Suite& suite, size_t inner_length) {
  return front_bytes(suite) + padded_length(inner_length, suite.pad_to()) + suite.icv_bytes();
}

// The longest inner packet whose outer one fits `mtu`.
constexpr uint16_t inner_mtu(const Suite& suite, size_t mtu) {
  const size_t room = mtu - front_bytes(suite) - suite.icv_bytes();
  return static_cast<uint16_t>(room / suite.pad_to() * suite.pad_to() - kTrailerFieldBytes);
}

// Writes the outer and ESP headers into the front_bytes() before `inner`. DSCP, ECN and DF are
// copied (RFC 4301 section 5.1.2.1).
inline void write_front(const TunnelSpec& tunnel, const Ipv4Packet& inner, uint64_t sequence,
                        Iv iv) {
  const auto spi = static_cast<uint32_t>(tunnel.outbound.spi);
  uint8_t* outer = inner.bytes().data() - front_bytes(*tunnel.suite);
  // Tunnels to one peer share the space of IDs, so each starts at a place of its own.
  Ipv4Header{.source = tunnel.local,
             .destination = tunnel.remote,
             .protocol = protocol::kEsp,
             .total_length = static_cast<uint16_t>(outer_length(*tunnel.suite, inner.size())),
             .id = static_cast<uint16_t>(sequence + (spi * 0x9e3779b1U >> 16)),
             .tos = inner.tos(),
             .dont_fragment = inner.dont_fragment()}
      .write(outer);
  uint8_t* header = outer + Ipv4Header::kBytes;
  store_be32(header, spi);
  store_be32(header + 4, static_cast<uint32_t>(sequence));
  // For an IV of 8 bytes the second store replaces the first.
  store_be64(header + kEspHeaderBytes, iv.high);
  store_be64(inner.bytes().data() - 8, iv.low);
}

inline std::optional<Spi> read_spi(ConstBytes esp) {
  if (esp.size() < kEspHeaderBytes) return std::nullopt;
  return Spi{load_be32(esp.data())};
}

struct Received {
  uint32_t sequence_low;
  Iv iv;
  Bytes ciphertext;  // the ICV follows it
};

inline std::optional<Received> parse(const Suite& suite, Bytes esp) {
  const size_t front = kEspHeaderBytes + suite.iv_bytes;
  if (esp.size() < front + kTrailerFieldBytes + suite.icv_bytes()) return std::nullopt;
  const Bytes ciphertext = esp.subspan(front, esp.size() - front - suite.icv_bytes());
  if (suite.is_cbc() && ciphertext.size() % sizeof(Block) != 0) return std::nullopt;
  return Received{load_be32(&esp[4]),
                  {load_be64(&esp[kEspHeaderBytes]), load_be64(&esp[front - 8])},
                  ciphertext};
}

// Carries a congestion mark from the outer header to the inner one (RFC 6040 figure 4). False if
// the packet must be dropped, because its sender would not understand the mark.
inline bool merge_ecn(uint8_t outer_tos, const Ipv4Packet& inner) {
  constexpr uint8_t kNotCapable = 0;
  constexpr uint8_t kCapable1 = 1;
  constexpr uint8_t kCapable0 = 2;
  constexpr uint8_t kCongested = 3;
  const uint8_t outer = outer_tos & 3;
  const uint8_t current = inner.tos() & 3;
  if (outer == kCongested && current == kNotCapable) return false;
  if (outer == kCongested || (outer == kCapable1 && current == kCapable0)) {
    inner.set_tos((inner.tos() & 0xfc) | outer);
  }
  return true;
}

}  // namespace warpseal::esp
