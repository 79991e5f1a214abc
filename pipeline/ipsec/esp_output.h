// ESP output (RFC 4303 section 3.3; RFC 3948), before and after the engine. The SA's lane calls it.
// It does not forward: the TTL and the path's MTU are the caller's business.
#pragma once

#include "common/drop_reason.h"
#include "pipeline/ipsec/epoch_ring.h"
#include "pipeline/ipsec/random.h"
#include "pipeline/ipsec/sa.h"

namespace warpseal::esp {

// What a tunnel carries, with what the outer header may copy from it.
struct Payload {
  static Payload of(const IpPacket& ip) {
    return {ip.bytes(), ip.is_ipv6() ? protocol::kIpv6 : protocol::kIpv4};
  }
  // It writes EtherIP's header before the frame.
  WARPSEAL_HOT static Payload of_frame(Bytes frame) {
    return {etherip::wrap(frame), protocol::kEtherIp};
  }

  size_t counted_bytes() const {
    return bytes.size() - (next_header == protocol::kEtherIp ? etherip::kHeaderBytes : 0);
  }

  // Its first 8 bytes, with the TOS and DF where a header of that version has them.
  WARPSEAL_HOT uint64_t first_word_as(bool ipv6) const {
    if (next_header != protocol::kIpv4 && next_header != protocol::kIpv6) return 0;
    // A load that took in the hop limit, which has just been stored, would wait for all stores.
    const uint64_t first_word = next_header == protocol::kIpv6
                                    ? htobe64(uint64_t{load_be32(bytes.data())} << 32)
                                    : load_native<uint64_t>(bytes.data());
    if (next_header != (ipv6 ? protocol::kIpv4 : protocol::kIpv6)) return first_word;
    if (ipv6) return htobe64(be64toh(first_word) << 4);
    // IPv6 cannot be told to send less than its minimum MTU (RFC 4213 section 3.2.2).
    return htobe64((be64toh(first_word) >> 4 & uint64_t{0xff} << 48) |
                   (bytes.size() > limits::kMinIpv6Mtu ? Ipv4Header::kDontFragment : 0));
  }

  Bytes bytes;
  uint8_t next_header;
};

WARPSEAL_COLD Verdict renew_output_limit(OutboundSa& sa, size_t bytes);

// Counts the packet against the SA's lifetime, if that and its sequence numbers allow one more.
WARPSEAL_HOT Verdict admit_output(OutboundSa& sa, size_t counted_bytes) {
  const uint64_t bytes = sa.bytes.value() + counted_bytes;
  if (!usually(bytes <= sa.byte_limit.load(std::memory_order_relaxed))) {
    return renew_output_limit(sa, counted_bytes);
  }
  sa.bytes.set(bytes);
  return {};
}

// Returns what follows the IP and UDP headers. Sums may be taken in either byte order.
template <class Sender>
WARPSEAL_HOT uint8_t* write_outer_headers(const Sender& sa, Bytes packet, const Payload& payload,
                                          uint16_t id) {
  const OutboundSa::Template& outer = sa.outer;
  uint8_t* at = packet.data();
  if (payload.next_header == protocol::kIpv6 ? often(outer.is_ipv6) : !often(!outer.is_ipv6)) {
    store_native(at, (payload.first_word_as(true) & outer.copied_bits) | outer.fixed_bits);
    store_be16(at + 4, packet.size() - kIpv6HeaderBytes);
    store_native(at + 8, outer.addresses);
    at += kIpv6HeaderBytes;
  } else {
    uint64_t word = (payload.first_word_as(false) & outer.copied_bits) | outer.fixed_bits |
                    htobe64(packet.size() << 32 | uint32_t{id} << 16);
    if (!usually(payload.bytes.size() <= outer.max_payload)) {
      word &= ~htobe64(Ipv4Header::kDontFragment);
    }
    store_native(at, word);
    const uint32_t checksum = fold_checksum(word + outer.partial_checksum);  // word's top byte is 0
    store_native(at + 8, checksum << 16 | outer.ttl_and_protocol);
    std::memcpy(at + 12, outer.addresses.data(), 8);
    at += Ipv4Header::kBytes;
  }
  if (often(!outer.in_udp)) return at;
  store_native(at, outer.local_port);
  store_be16(at + 2, sa.remote_port.load(std::memory_order_relaxed));
  store_be32(at + 4, (packet.data() + packet.size() - at) << 16);  // and no checksum
  return at + udp::kHeaderBytes;
}

// For an admitted packet whose epoch, if its suite has those, is ready: takes a sequence number and
// an IV, writes all headers into the bytes before the payload, and fills in the job. Returns the
// outer packet, whose trailer and ICV the engine will write. `sa` may be an OutputGrant.
template <class Sender>
WARPSEAL_HOT Bytes prepare_output(Sender& sa, const Payload& payload, RandomIvs& random, Job& job) {
  uint8_t* const text = payload.bytes.data();
  const size_t length = payload.bytes.size();
  const uint64_t sequence = sa.sequence.take();
  job.payload = text;
  job.sequence = sequence;
  job.length = static_cast<uint16_t>(length);
  job.operation = Operation::kSeal;
  job.note = payload.next_header;
  job.key = sa.key;
  if (often(sa.has_counter_iv)) {
    store_be64(text - 8, job.iv = sa.sequence.iv_of(sequence));
  } else {
    const auto [key, iv] = sa.epochs != nullptr ? sa.epochs->take(length)
                                                : OutboundEpochs::Turn{sa.key, random.take()};
    job.key = key;
    store_be64(text - 16, iv.high);
    store_be64(text - 8, job.iv = iv.low);
  }
  const Framing& framing = sa.outer.framing;
  const Bytes packet(text - framing.front_bytes(), framing.outer_length(length));
  uint8_t* esp = write_outer_headers(sa, packet, payload, sequence + sa.first_id);
  store_native(esp, sa.outer.spi);
  store_be32(esp + 4, static_cast<uint32_t>(sequence));
  return packet;
}

constexpr bool is_sealed(JobResult result) {
  return result.status == JobStatus::kDone;
}

// For every prepared job, unless it is sealed and its template was final. UDP over IPv6
// then still needs its checksum.
inline Verdict complete_output(const OutboundSa& sa, const Job& job, JobResult result) {
  if (sa.epochs != nullptr) sa.epochs->release(job.key);
  return is_sealed(result) ? Verdict() : Drop::kEngineFailure;
}

// Longer packets are refused with an ICMP error. Others that do not fit the path are encrypted
// whole, and the outer packet is fragmented.
size_t max_length_for(const OutboundSa& sa, const IpPacket& inner);

// RFC 3948 section 2.3.
size_t keepalive_length(const OutboundSa& sa);
void write_keepalive(const OutboundSa& sa, Bytes to);

}  // namespace warpseal::esp
