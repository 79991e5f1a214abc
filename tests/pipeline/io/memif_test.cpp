// The real memif driver, with both ends in this process.
#include <rte_bus_vdev.h>

#include <future>

#include "tests/support/gateway_fixture.h"

namespace warpseal::test {
namespace {

using namespace std::chrono_literals;

struct MemifEnd {
  MemifEnd(const char* device_name, const std::string& arguments, const PacketPool& pool)
      : name(device_name) {
    check_dpdk(rte_vdev_init(name, arguments.c_str()), "cannot make a memif");
    port.emplace(PortSettings{.device = name}, 1).start(pool);
  }
  ~MemifEnd() {
    port.reset();
    rte_vdev_uninit(name);
  }

  const char* name;
  std::optional<Port> port;
};

TEST(Memif, ADisconnectWaitsForABurstThatIsUnderWay) {
  const ScratchFolder folder;
  const std::string socket = "socket-abstract=no,socket=" + (folder.path() / "memif").string();
  const PacketPool pool(1024, 1500, SOCKET_ID_ANY);
  MemifEnd server("net_memif0", "role=server," + socket, pool);
  MemifEnd client("net_memif1", "role=client," + socket, pool);
  const Instant deadline = Clock::now() + 30s;
  while (client.port->read_link().status != warpseal::LinkState::kUp)
    ASSERT_LT(Clock::now(), deadline);
  std::array burst{pool.allocate(60)};
  ASSERT_EQ(client.port->transmit(0, burst), 1U);

  // DPDK calls this within a burst, as if the thread were held up there.
  struct Held {
    MemifEnd& peer;
    std::future<void> closed = {};
    bool closed_meanwhile = true;
  } held{client};
  const auto hold = [](uint16_t, uint16_t, rte_mbuf**, uint16_t count, uint16_t, void* argument) {
    Held& state = *static_cast<Held*>(argument);
    state.closed = std::async(std::launch::async, [&state] { state.peer.port.reset(); });
    state.closed_meanwhile = state.closed.wait_for(200ms) == std::future_status::ready;
    return count;
  };
  uint16_t id = 0;
  ASSERT_EQ(rte_eth_dev_get_port_by_name(server.name, &id), 0);
  const rte_eth_rxtx_callback* callback = rte_eth_add_rx_callback(id, 0, hold, &held);
  std::array<rte_mbuf*, 32> room{};
  EXPECT_EQ(server.port->receive(0, room).size(), 1U);
  rte_eth_remove_rx_callback(id, 0, callback);
  held.closed.get();
  EXPECT_FALSE(held.closed_meanwhile);
  while (server.port->read_link().status == warpseal::LinkState::kUp)
    ASSERT_LT(Clock::now(), deadline);
  std::this_thread::sleep_for(200ms);  // the driver reports that before it has finished
}

}  // namespace
}  // namespace warpseal::test
