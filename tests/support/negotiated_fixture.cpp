#include "tests/support/negotiated_fixture.h"

namespace warpseal::test {

SaRequest NegotiatedTest::Child::request(Direction direction) const {
  const Suite& chosen = *find_suite(suite);
  const uint64_t seed = uint64_t{spi} << 1 | static_cast<uint64_t>(direction);
  const Data key = noise(chosen.key_bytes(), seed);
  const Data auth_key = noise(chosen.auth_key_bytes(), ~seed);
  return {.tunnel = "tunnel-" + std::to_string(tunnel),
          .direction = direction,
          .spi = Spi{spi},
          .ends = ends,
          .suite = &chosen,
          .key = {key.begin(), key.end()},
          .auth_key = {auth_key.begin(), auth_key.end()},
          .group = group,
          .lifetime = lifetime,
          .resource = resource};
}

ReferenceEsp NegotiatedTest::Child::peer(Direction direction) const {
  const SaRequest sa = request(direction);
  return {suite, sa.key, sa.auth_key, spi, false};
}

TunnelConfig& NegotiatedTest::negotiate(TunnelConfig& tunnel) {
  tunnel.is_negotiated = true;
  tunnel.suite = nullptr;
  return tunnel;
}

void NegotiatedTest::add(const Child& child, Direction direction) {
  manage([&](NegotiatedSas& sas) { sas.add(child.request(direction), child.owner, now); });
}

void NegotiatedTest::add(const Child& child) {
  add(child, Direction::kInbound);
  add(child, Direction::kOutbound);
}

void NegotiatedTest::remove(const Child& child, Direction direction, Duration linger) {
  manage([&](NegotiatedSas& sas) { sas.remove(child.id(direction), linger, now); });
}

void NegotiatedTest::add_policy(uint32_t group, const Selector& local, const Selector& remote) {
  manage([&](NegotiatedSas& sas) {
    sas.add_policy("tunnel-0", {group, local, remote}, Owner::kNone);
  });
}

Data NegotiatedTest::sealed(const Child& child, const Data& inner, uint64_t sequence) const {
  ReferenceEsp peer = child.peer(Direction::kInbound);
  return outer_around(peer.seal(peer.with_trailer(inner, 4), sequence, {7, sequence}));
}

Data NegotiatedTest::opened(const Child& child, const Data& outer) {
  const auto text = child.peer(Direction::kOutbound).open(part(outer, outer.at(9) == 17 ? 28 : 20));
  return text ? part(*text, 0, text->size() - 2 - text->at(text->size() - 2)) : Data();
}

uint32_t NegotiatedTest::spi_for(const Data& inner) {
  const Data outer = through(kPlainPort, inner);
  return outer.empty() ? 0 : load_be32(&outer.at(20));
}

}  // namespace warpseal::test
