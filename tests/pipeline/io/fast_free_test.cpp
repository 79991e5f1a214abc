// A driver with fast free returns sent buffers to one pool without looking at them.
#include "tests/support/gateway_fixture.h"
#include "tests/support/nic_stand_in.h"

namespace warpseal::test {
namespace {

class FastFree : public testing::Test {
 protected:
  void open(uint64_t offloads) {
    nic.transmit_offloads = offloads;
    port.emplace(PortSettings{.device = wire.device()}, 1).start(pool);
  }
  rte_mbuf* from_large_pool(const Data& frame) const {
    std::array<uint8_t, 4000> oversized{};
    rte_mbuf model{};
    model.buf_addr = oversized.data();
    model.nb_segs = 1;
    set_frame(&model, oversized);
    rte_mbuf* packet = pool.copy(&model);
    EXPECT_NE(packet->pool, pool.get());
    set_frame(packet, frame_of(packet).first(frame.size()));
    std::ranges::copy(frame, frame_of(packet).begin());
    return packet;
  }
  rte_mbuf* from_usual_pool(const Data& frame) const {
    rte_mbuf* packet = pool.allocate(frame.size());
    std::ranges::copy(frame, frame_of(packet).begin());
    return packet;
  }
  // As such a driver does.
  std::vector<Data> sent() {
    std::array<rte_mbuf*, 8> room{};
    std::vector<Data> frames;
    for (rte_mbuf* packet : wire.collect(0, room)) {
      EXPECT_EQ(packet->pool, pool.get());
      EXPECT_EQ(rte_mbuf_refcnt_read(packet), 1);
      frames.push_back(part(frame_of(packet), 0));
      rte_mempool_put(pool.get(), packet);
    }
    return frames;
  }

  NicStandIn nic;
  PacketPool pool{512, 1500, SOCKET_ID_ANY, 8};
  RingPort wire{1, 64};
  std::optional<Port> port;
  const std::vector<Data> bytes{noise(60, 1), noise(1500, 2), noise(70, 3), noise(80, 4)};
};

TEST_F(FastFree, IsUsedOnlyWhereTheDeviceHasIt) {
  open(RTE_ETH_TX_OFFLOAD_UDP_CKSUM);
  EXPECT_EQ(nic.configured_transmit_offloads, 0U);
  rte_mbuf* large = from_large_pool(bytes[0]);
  std::array<rte_mbuf*, 1> burst{large};
  ASSERT_EQ(port->transmit(0, burst), 1U);
  EXPECT_EQ(wire.collect(0, burst)[0], large);
}

TEST_F(FastFree, LargeAndSharedBuffersLeaveAsCopiesInTheirPlace) {
  open(RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE | RTE_ETH_TX_OFFLOAD_MULTI_SEGS);
  EXPECT_EQ(nic.configured_transmit_offloads, RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE);
  rte_mbuf* shared = from_usual_pool(bytes[2]);
  rte_mbuf_refcnt_update(shared, 1);
  std::array burst{from_usual_pool(bytes[0]), from_large_pool(bytes[1]), shared,
                   from_usual_pool(bytes[3])};
  EXPECT_EQ(port->transmit(0, burst), 4U);
  EXPECT_EQ(sent(), bytes);
  EXPECT_EQ(pool.in_use(), 1U);
  EXPECT_EQ(rte_mbuf_refcnt_read(shared), 1);
}

TEST_F(FastFree, WithoutABufferForTheCopyTheRestOfTheBurstWaits) {
  open(RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE);
  std::array burst{from_usual_pool(bytes[0]), from_large_pool(bytes[1]), from_usual_pool(bytes[2])};
  while (pool.allocate(0) != nullptr) {
  }
  EXPECT_EQ(port->transmit(0, burst), 1U);
  EXPECT_THAT(sent(), testing::ElementsAre(bytes[0]));
  EXPECT_EQ(port->transmit(0, Burst(burst).subspan(1)), 2U);
  EXPECT_THAT(sent(), testing::ElementsAre(bytes[1], bytes[2]));
}

}  // namespace
}  // namespace warpseal::test
