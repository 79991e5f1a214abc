#include "tests/simulation/auditor.h"

#include <gtest/gtest.h>

namespace warpseal::test {
namespace {

constexpr size_t kIpBytes = 20;
constexpr size_t kNumberAt = kIpBytes + 8;

Data numbered(const Ip& hosts, size_t size, uint32_t number) {
  Data payload(size - kNumberAt, static_cast<uint8_t>(number));
  store_be32(payload.data(), number);
  return hosts.around(udp(9, 9, payload));
}

}  // namespace

Data Auditor::issue(PortId from, const Ip& hosts, size_t size, uint64_t order, VrfId vrf) {
  Data packet = numbered(hosts, size, issued_.size());
  issued_.push_back({forwarded(packet), from, order, vrf});
  return packet;
}

Data Auditor::contraband(const Ip& hosts) {
  return numbered(hosts, 80, UINT32_MAX);
}

void Auditor::learn(uint32_t spi, ReferenceEsp outbound, const std::string& destination,
                    VrfId vrf) {
  senders_.emplace(spi, Sender{std::move(outbound), address(destination), vrf});
}

void Auditor::note_route(const std::string& destination, VrfId vrf, bool is_there) {
  withdrawn_[{address(destination), vrf}] = is_there ? SIZE_MAX : issued_.size();
}

void Auditor::judge_cipher_side(const Data& outer) {
  ASSERT_EQ(outer.at(9), 50) << "something but ESP left the cipher port";
  const Data esp = part(outer, kIpBytes);
  const uint32_t spi = load_be32(&esp.at(0));
  ASSERT_TRUE(senders_.contains(spi));
  Sender& sender = senders_.at(spi);
  const auto text = sender.peer.open(esp);
  ASSERT_TRUE(text) << "a packet left that is not properly encrypted";
  const uint32_t sequence = load_be32(&esp[4]);
  EXPECT_GT(sequence, std::exchange(sender.last_sequence, sequence)) << "a sequence number fell";
  EXPECT_TRUE(sender.ivs.insert(part(esp, 8, sender.peer.front_bytes() - 8)).second)
      << "an IV came twice";
  const Data inner = part(*text, 0, text->size() - 2 - text->at(text->size() - 2));
  EXPECT_EQ(part(inner, 16, 4), sender.destination) << "a packet took the wrong tunnel";
  const auto withdrawn = withdrawn_.find({sender.destination, sender.vrf});
  if (withdrawn != withdrawn_.end()) {
    EXPECT_LT(load_be32(&inner.at(kNumberAt)), withdrawn->second)
        << "a packet passed without a route";
  }
  judge(inner, kPlainPort, sender.vrf);
}

void Auditor::judge(const Data& inner, PortId from, VrfId vrf) {
  const size_t number = load_be32(&inner.at(kNumberAt));
  ASSERT_LT(number, issued_.size()) << "a packet passed that should not have";
  Issued& issued = issued_[number];
  ASSERT_TRUE(issued.from == from && inner == issued.expected) << "a packet was changed";
  EXPECT_EQ(issued.vrf, vrf) << "a packet reached another VRF";
  EXPECT_FALSE(std::exchange(issued.has_come_out, true)) << "a packet passed twice";
  size_t& latest = latest_[{from, issued.order}];
  if (issued.order != kAnyOrder) {
    EXPECT_GE(number, std::exchange(latest, number)) << "packets changed their order";
  }
  ++passed_;
}

}  // namespace warpseal::test
