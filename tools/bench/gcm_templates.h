#pragma once

#include <map>

#include "tools/bench/workload.h"

namespace warpseal::bench {

// Makes one stream's ESP for about the cost of a copy, so that a few cores keep up with a GPU.
// The reference seals one period of the stream. A later packet repeats one of those, IV and all,
// with its own sequence number. GCM's ICV is linear in that number's bits, so a table corrects it.
// A receiver does all its usual work, but no real sender may repeat an IV. Any thread may use it.
class GcmTemplates {
 public:
  GcmTemplates(const Workload& workload, uint16_t stream, const Mac& gateway_mac) {
    const LinkHeader link = cipher_link_of(workload.options());
    const size_t esp_at = link.size() + outer_header_bytes(workload.options());
    sequence_at_ = esp_at + sizeof(uint32_t);
    Workload::Stamper stamper = workload.stamper(stream, 0);
    while (stamper.number < workload.stream(stream).period.value()) {
      Stamp stamp{};
      stamper.write(stamp);
      std::vector<uint8_t> payload(workload.payload_bytes(stamp.size));
      workload.write_payload(payload, stamp);
      ReferenceEsp reference = workload.make_reference(stamp.tunnel);
      const auto plaintext = reference.with_trailer(payload, workload.next_header());
      std::vector<uint8_t> frame = reference.seal(plaintext, 0, workload.iv_of(stamper.number));
      frame.insert(frame.begin(), esp_at, 0);
      link.write(frame, gateway_mac, kSourceMac);
      workload.write_outer_headers(Bytes(frame).subspan(link.size()), stamp);
      const auto [place, is_new] = corrections_.try_emplace({stamp.tunnel, stamp.size});
      if (is_new) find_corrections(reference, plaintext, place->second);
      templates_.push_back({std::move(frame), &place->second});
    }
  }

  size_t period() const { return templates_.size(); }
  size_t frame_bytes(size_t index) const { return templates_[index].frame.size(); }

  void write(size_t index, uint64_t sequence, Bytes frame) const {
    const auto& [model, corrections] = templates_[index];
    Icv icv = icv_of(model);
    size_t byte = 0;
    for (uint64_t rest = sequence; rest != 0; rest >>= 8)
      icv ^= (*corrections)[byte++][rest & 0xff];
    std::memcpy(frame.data(), model.data(), frame.size());
    store_be32(&frame[sequence_at_], static_cast<uint32_t>(sequence));
    std::memcpy(frame.last(sizeof icv).data(), &icv, sizeof icv);
  }

 private:
  using Icv = __uint128_t;
  // By place and value of each byte of the sequence number. They depend on the key and the length.
  using Corrections = std::array<std::array<Icv, 256>, sizeof(uint64_t)>;
  struct Template {
    std::vector<uint8_t> frame;  // with sequence number 0
    const Corrections* corrections;
  };

  static Icv icv_of(ConstBytes packet) { return load_native<Icv>(packet.last(sizeof(Icv)).data()); }

  static void find_corrections(ReferenceEsp& reference, ConstBytes plaintext, Corrections& to) {
    const Icv at_zero = icv_of(reference.seal(plaintext, 0, {}));
    for (size_t bit = 0; bit < 64; ++bit) {
      const Icv change = icv_of(reference.seal(plaintext, uint64_t{1} << bit, {})) ^ at_zero;
      for (size_t value = 0; value < 256; ++value) {
        if ((value >> bit % 8 & 1) != 0) to[bit / 8][value] ^= change;
      }
    }
  }

  size_t sequence_at_;
  std::map<std::pair<uint32_t, uint16_t>, Corrections> corrections_;  // by tunnel and size
  std::vector<Template> templates_;
};

}  // namespace warpseal::bench
