#pragma once

#include "cipher/suite.h"
#include "pipeline/engine/trailer.h"
#include "pipeline/net/ipv4.h"

namespace warpseal::esp {

// The lengths of a suite's packets, worked out once.
class Framing {
 public:
  // The most that a trailer and an ICV add.
  static constexpr size_t kMaxBackBytes = 2 * sizeof(Block) + 1;

  // `outer_bytes` come before the ESP header.
  constexpr explicit Framing(const Suite& suite, size_t outer_bytes = Ipv4Header::kBytes)
      : esp_front_(kEspHeaderBytes + suite.iv_bytes),
        front_bytes_(outer_bytes + esp_front_),
        icv_bytes_(suite.icv_bytes()),
        pad_to_(suite.pad_to()),
        partial_block_(suite.is_cbc() ? sizeof(Block) - 1 : 0) {}

  // From the start of the outer packet to the start of the inner one.
  constexpr size_t front_bytes() const { return front_bytes_; }

  constexpr size_t outer_length(size_t inner_length) const {
    return front_bytes() + padded_length(inner_length, pad_to_) + icv_bytes_;
  }
  // The longest inner packet whose outer one fits `mtu`.
  constexpr uint16_t inner_mtu(size_t mtu) const {
    const size_t room = mtu - front_bytes() - icv_bytes_;
    return static_cast<uint16_t>((room & ~size_t{pad_to_ - 1}) - kTrailerFieldBytes);
  }

  // The ciphertext, or nothing if no sender can have made ESP of that length.
  constexpr Bytes text_in(Bytes esp) const {
    const auto text = static_cast<ptrdiff_t>(esp.size()) - esp_front_ - icv_bytes_;
    if (text < kTrailerFieldBytes || (text & partial_block_) != 0) return {};
    return {&esp[esp_front_], static_cast<size_t>(text)};
  }

 private:
  uint32_t esp_front_;  // the ESP header and the IV
  uint32_t front_bytes_;
  uint32_t icv_bytes_;
  uint32_t pad_to_;
  uint32_t partial_block_;
};

}  // namespace warpseal::esp
